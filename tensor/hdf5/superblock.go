package hdf5

import (
	"fmt"
	"io"
)

const (
	signature         = "\x89HDF\r\n\x1a\n" // begins the superblock
	maxSuperblockSize = 128                 // enough for any version
	minUserBlockSize  = 512
)

// findSuperblock returns the offset of the superblock, or -1 if there is none. It begins the file, or follows a user
// block whose size is a power of two.
func findSuperblock(r io.ReaderAt, size int64) int64 {
	size = min(size, 1<<62) // so that doubling the offset cannot overflow
	var found [len(signature)]byte
	for offset := int64(0); offset < size; offset = max(minUserBlockSize, 2*offset) {
		if n, _ := r.ReadAt(found[:], offset); string(found[:n]) == signature {
			return offset
		}
	}
	return -1
}

// readSuperblock sets the file's sizes of offsets and lengths and its root, and checks that it is not truncated.
func (f *File) readSuperblock() error {
	b, err := f.read("superblock", 0, min(f.size, maxSuperblockSize))
	if err != nil {
		return err
	}
	c := f.cursor("superblock", b)
	c.skip(len(signature))
	version := c.int(1)
	if version > 3 {
		return unsupported("superblock version %d", version)
	}
	if version < 2 {
		c.skip(4) // the versions of three other structures, and a reserved byte
	}

	f.offsetSize = c.int(1)
	f.lengthSize = c.int(1)
	for _, n := range []int{f.offsetSize, f.lengthSize} {
		if c.err == nil && n != 2 && n != 4 && n != 8 {
			return unsupported("an address or length of %d bytes", n)
		}
	}

	if version < 2 {
		c.skip(1 + 2 + 2 + 4) // reserved, group leaf node K, group internal node K, file consistency flags
	} else {
		c.skip(1) // file consistency flags
	}
	if version == 1 {
		c.skip(2 + 2) // indexed storage internal node K, reserved
	}
	base := c.address()
	c.skip(f.offsetSize) // the address of the free-space info, or of the superblock extension
	endOfFile := c.address()

	if version < 2 {
		driverInfo := c.address()
		if c.err == nil && driverInfo != undefined {
			return unsupported("a file that is split into several by its driver")
		}
		c.skip(f.lengthSize) // the link name offset of the root group's symbol table entry
		f.root = c.address()
	} else {
		f.root = c.address()
		c.skip(checksumSize)
		if c.err == nil && !checksumHolds(b[:len(b)-len(c.b)]) {
			return corrupt("the superblock fails its checksum")
		}
	}
	if c.err != nil {
		return c.err
	}
	if size := endOfFile - base; size > f.size {
		return fmt.Errorf("the file is truncated: expected %d bytes, found %d", size, f.size)
	}
	return nil
}
