package hdf5

import (
	"bytes"
	"fmt"
)

// maxBlockSize bounds the bytes in one block of metadata.
const maxBlockSize = 256 << 20

// checkBounds checks that the file has n bytes at an address. Here and below, what names them in errors.
func (f *File) checkBounds(what string, addr, n uint64) error {
	if addr > f.size || n > f.size-addr {
		return corrupt("the %s, of %d bytes at %d, lies outside the file's %d", what, n, addr, f.size)
	}
	return nil
}

// readInto fills dst with the bytes at an address.
func (f *File) readInto(what string, dst []byte, addr uint64) error {
	if n, err := f.r.ReadAt(dst, int64(addr)); n < len(dst) {
		return fmt.Errorf("reading the %s at %d: %w", what, addr, err)
	}
	return nil
}

// read returns n bytes of metadata. Since n comes from the file, it is checked before anything is allocated.
func (f *File) read(what string, addr, n uint64) ([]byte, error) {
	if err := f.checkBounds(what, addr, n); err != nil {
		return nil, err
	}
	if n > maxBlockSize {
		return nil, corrupt("the %s at %d claims %d bytes", what, addr, n)
	}
	b := make([]byte, n)
	if err := f.readInto(what, b, addr); err != nil {
		return nil, err
	}
	return b, nil
}

// A blockType describes how one kind of metadata block is framed.
type blockType struct {
	name        string // for errors; it also keeps the types apart in the cache
	signature   string // what a block begins with, including the version byte if one follows
	checksummed bool   // whether a block ends with a checksum
}

// overhead returns the bytes that a block's signature and checksum take.
func (t blockType) overhead() int {
	if t.checksummed {
		return len(t.signature) + checksumSize
	}
	return len(t.signature)
}

// block returns a cursor over the body of the block at an address: the n bytes between its signature and its
// checksum, both of which are verified. The bytes are cached, and must not be changed. A failure is left in the
// cursor.
func (f *File) block(t blockType, addr uint64, n int) cursor {
	size := n + t.overhead()
	body, err := cached(&f.metadata, cacheKey{t.name, addr, size}, func() ([]byte, int, error) {
		body, err := f.readBlock(t, addr, size)
		return body, size, err
	})
	return cursor{f: f, what: t.name, b: body, err: err}
}

// readBlock reads and verifies a whole block of the given size, and returns its body.
func (f *File) readBlock(t blockType, addr uint64, size int) ([]byte, error) {
	b, err := f.read(t.name, addr, uint64(size))
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(b, []byte(t.signature)) {
		return nil, corrupt("the %s at %d lacks its signature", t.name, addr)
	}
	if !t.checksummed {
		return b[len(t.signature):], nil
	}
	if size < t.overhead() || !checksumHolds(b) {
		return nil, corrupt("the %s at %d fails its checksum", t.name, addr)
	}
	return b[len(t.signature) : size-checksumSize], nil
}
