package torch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// legacyMagic is the pickle of PyTorch's MAGIC_NUMBER, 0x1950a86a20f9469cfc6c, from its LONG1 to its STOP.
	legacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."

	legacyProtocolVersion = 1001
	legacyCountSize       = 8 // the bytes of the number of elements, which precedes each storage
)

// isLegacy reports whether a file that begins with head is in the legacy format.
func isLegacy(head []byte) bool {
	// The magic number follows a PROTO opcode, and under protocol 4 or 5 a FRAME.
	const (
		protoSize = 1 + 1
		frameSize = 1 + frameLengthSize
	)
	if len(head) < protoSize+frameSize || head[0] != opProto {
		return false
	}
	head = head[protoSize:]
	if head[0] == opFrame {
		head = head[frameSize:]
	}
	return bytes.HasPrefix(head, []byte(legacyMagic))
}

// openLegacy opens the format from before PyTorch 1.6. It has five pickles in a row: the magic number, the protocol
// version, a description of the system, the saved value, and a list of storages' keys. The storages follow, in the
// order of that list. They are little-endian, whatever machine wrote them.
func openLegacy(r *io.SectionReader) (*checkpoint, error) {
	u := newUnpickler(r)
	var magic, protocolVersion, sysInfo, root, storageKeys any
	for _, dst := range []*any{&magic, &protocolVersion, &sysInfo, &root, &storageKeys} {
		value, err := u.load()
		if err != nil {
			return nil, err
		}
		*dst = value
	}
	if protocolVersion != legacyProtocolVersion {
		return nil, errors.New("damaged: the version of the legacy format is unknown")
	}

	// A storage's length is given in elements, and only the pickle's references to it tell their type.
	classByKey := map[string]string{}
	for _, id := range u.persistentIDs {
		if ref, ok := parseStorageRef(id); ok && classByKey[ref.key] == "" {
			classByKey[ref.key] = ref.class
		}
	}

	c := &checkpoint{root: root, storages: map[string]storage{}}
	offset := u.offset
	for _, item := range itemsOf(storageKeys) {
		key, _ := item.(string)
		class, ok := storageClasses[classByKey[key]]
		if !ok {
			return nil, fmt.Errorf("storage %q has the unknown type %q", key, classByKey[key])
		}
		s, err := openLegacyStorage(r, offset, class.elementSize)
		if err != nil {
			return nil, err
		}
		c.storages[key] = s
		offset += legacyCountSize + int64(s.size)
	}
	return c, nil
}

// openLegacyStorage returns the storage whose count of elements is at offset.
func openLegacyStorage(r *io.SectionReader, offset, elementSize int64) (storage, error) {
	truncated := func() error {
		return fmt.Errorf("truncated: the file ends within its tensors, after %d bytes", r.Size())
	}
	start := offset + legacyCountSize
	if start > r.Size() {
		return storage{}, truncated()
	}
	var count uint64
	if err := binary.Read(io.NewSectionReader(r, offset, legacyCountSize), binary.LittleEndian, &count); err != nil {
		return storage{}, err
	}
	if maxCount := (r.Size() - start) / elementSize; count > uint64(maxCount) {
		return storage{}, truncated()
	}

	size := int64(count) * elementSize
	return storage{
		size: uint64(size),
		read: func(dst []byte) error {
			_, err := io.ReadFull(io.NewSectionReader(r, start, size), dst)
			return err
		},
	}, nil
}
