// Package hdf5 reads the numeric and boolean arrays of HDF5 files, as h5py writes them.
//
// Arrays may be compact, contiguous or chunked, in either byte order, and filtered by gzip, shuffle and fletcher32.
// Anything else is refused by name, with an error that matches [errors.ErrUnsupported], and does not affect the
// other arrays of the file.
package hdf5

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const signature = "\x89HDF\r\n\x1a\n"

// A File is an open HDF5 file. It is safe for concurrent use.
type File struct {
	path       string
	r          io.ReaderAt // begins at the superblock, from which addresses count
	closer     io.Closer
	size       uint64
	offsetSize int // the bytes in an address
	lengthSize int
	root       uint64
	metadata   cache
	chunks     cache
}

// Sniff reports whether the file at path has the signature of HDF5.
func Sniff(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	return err == nil && findSuperblock(f, info.Size()) >= 0
}

// findSuperblock looks past a user block, whose size is a power of two. It returns -1 if there is no signature.
func findSuperblock(r io.ReaderAt, size int64) int64 {
	var found [len(signature)]byte
	for at := int64(0); at < min(size, 1<<62); at = max(512, 2*at) {
		if n, _ := r.ReadAt(found[:], at); string(found[:n]) == signature {
			return at
		}
	}
	return -1
}

// Open opens a file for reading.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	f, err := newFile(path, file, info.Size())
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.closer = file
	return f, nil
}

func newFile(path string, r io.ReaderAt, size int64) (*File, error) {
	base := findSuperblock(r, size)
	if base < 0 {
		return nil, errors.New("not an HDF5 file")
	}
	f := &File{path: path, r: io.NewSectionReader(r, base, size-base), size: uint64(size - base)}
	f.metadata.resize(64 << 20)
	f.chunks.resize(256 << 20)
	return f, f.readSuperblock()
}

func (f *File) readSuperblock() error {
	b, err := f.read("superblock", 0, min(f.size, 128))
	if err != nil {
		return err
	}
	c := f.cursor("superblock", b)
	c.skip(len(signature))
	version := c.int(1)
	if version > 3 {
		return unsupported("superblock version %d", version)
	} else if version < 2 {
		c.skip(4)
	}
	f.offsetSize, f.lengthSize = c.int(1), c.int(1)
	for _, n := range []int{f.offsetSize, f.lengthSize} {
		if c.err == nil && n != 2 && n != 4 && n != 8 {
			return unsupported("an address or length of %d bytes", n)
		}
	}
	c.skip([]int{9, 13, 1, 1}[version])
	base, _, end := c.address(), c.address(), c.address()
	if version < 2 {
		if c.address() != undefined && c.err == nil {
			return unsupported("a file that is split into several by its driver")
		}
		c.length()
	}
	f.root = c.address()
	if version >= 2 {
		if c.skip(4); c.err == nil && !checksumHolds(b[:len(b)-len(c.b)]) {
			return corrupt("the superblock fails its checksum")
		}
	}
	if c.err == nil && end-base > f.size {
		return fmt.Errorf("the file is truncated: expected %d bytes, found %d", end-base, f.size)
	}
	return c.err
}

// SetCacheSize bounds the memory that keeps decoded chunks for later reads. It is 256 MiB at first, and is shared
// by the file's arrays. The latest chunk is kept whatever its size.
func (f *File) SetCacheSize(bytes int) { f.chunks.resize(bytes) }

// Close closes the file, whose arrays must not be read afterwards.
func (f *File) Close() error {
	f.chunks.clear()
	f.metadata.clear()
	return f.closer.Close()
}

// ErrCorrupt marks an error in the contents of a file, as opposed to a failure to read it.
var ErrCorrupt = errors.New("corrupt file")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func unsupported(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

type refusal string

func (r refusal) Error() string { return string(r) + " is not supported" }
func (refusal) Unwrap() error   { return errors.ErrUnsupported }
