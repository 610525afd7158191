package torch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	legacyMagic   = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19." // a number, pickled
	legacyVersion = 1001
)

func isLegacy(head []byte) bool {
	if len(head) < 11 || head[0] != opProto {
		return false
	}
	if head = head[2:]; head[0] == opFrame {
		head = head[9:]
	}
	return bytes.HasPrefix(head, []byte(legacyMagic))
}

// openLegacy opens the format from before PyTorch 1.6: five pickles in a row, and then the storages.
// They are little-endian, whatever machine wrote them.
func openLegacy(r *io.SectionReader) (*checkpoint, error) {
	u := newUnpickler(r)
	var magic, version, machine, root, keys any
	for _, value := range []*any{&magic, &version, &machine, &root, &keys} {
		var err error
		if *value, err = u.load(); err != nil {
			return nil, err
		}
	}
	if version != legacyVersion {
		return nil, errors.New("damaged: the version of the legacy format is unknown")
	}
	classes := map[string]string{}
	for _, o := range u.persistent {
		if ref, ok := parseStorageRef(o); ok && classes[ref.key] == "" {
			classes[ref.key] = ref.class
		}
	}

	c, offset := &checkpoint{root: root, storages: map[string]storage{}}, u.offset
	for _, item := range itemsOf(keys) {
		key, _ := item.(string)
		class, ok := storageClasses[classes[key]]
		if !ok {
			return nil, fmt.Errorf("storage %q has the unknown type %q", key, classes[key])
		}
		data, err := legacyStorage(r, offset, class.size)
		if err != nil {
			return nil, err
		}
		c.storages[key] = storage{size: uint64(data.Size()), read: func(dst []byte) error {
			_, err := io.ReadFull(io.NewSectionReader(data, 0, data.Size()), dst)
			return err
		}}
		offset += 8 + data.Size()
	}
	return c, nil
}

// legacyStorage returns the elements that follow their count at offset.
func legacyStorage(r *io.SectionReader, offset, elementSize int64) (*io.SectionReader, error) {
	var count uint64
	start := offset + 8
	if start <= r.Size() {
		if err := binary.Read(io.NewSectionReader(r, offset, 8), binary.LittleEndian, &count); err != nil {
			return nil, err
		}
	}
	if start > r.Size() || count > uint64((r.Size()-start)/elementSize) {
		return nil, fmt.Errorf("truncated: the file ends within its tensors, after %d bytes", r.Size())
	}
	return io.NewSectionReader(r, start, int64(count)*elementSize), nil
}
