// Package hdf5 reads the numeric and boolean arrays of HDF5 files, as h5py writes them.
//
// It reads h5py's default format and that of libver="latest", with or without a user block, and follows hard and soft
// links. Arrays hold integers of 8 to 64 bits, floats of 16 to 64, booleans or enumerations, in either byte order. They
// may be compact, contiguous or chunked, and filtered by gzip, lzf, shuffle and fletcher32. Parts that were never
// written read as the fill value. Attributes are not read, and nothing is written.
//
// Anything else, such as strings, compounds, virtual datasets, external links, szip or Blosc, is refused by name, with
// an error that matches [errors.ErrUnsupported], and does not affect the other arrays of the file. Checksums are
// verified wherever the file has them, and damage matches [ErrCorrupt].
//
// A chunk may take 4 GiB, and a key may lead through 16 soft links. Up to 64 MiB of metadata is cached.
package hdf5

// Structures and fields are named as in the HDF5 File Format Specification. An Array is what it calls a dataset.
//
// The way to an array's elements is this. The superblock gives the address of the root group's object header. An
// object header is a list of messages. A group's messages lead to its links, each of which names another object
// header. A dataset's messages give its datatype, its dataspace (shape) and its layout. The layout leads either to
// the elements, or to an index that gives the address of each chunk of them.

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// The limits of a file's caches, in bytes.
const (
	metadataCacheSize     = 64 << 20
	defaultChunkCacheSize = 256 << 20
)

// A File is an open HDF5 file. It is safe for concurrent use.
type File struct {
	path   string
	r      io.ReaderAt // begins at the superblock, from which addresses count
	closer io.Closer
	size   uint64 // the bytes in r

	// These come from the superblock.
	offsetSize int    // "size of offsets": the bytes in an address
	lengthSize int    // "size of lengths": the bytes in a size
	root       uint64 // the address of the root group's object header

	metadata cache // verified blocks, and the links of groups
	chunks   cache // decoded chunks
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

// newFile reads the superblock of the size bytes in r. The path is only for errors.
func newFile(path string, r io.ReaderAt, size int64) (*File, error) {
	base := findSuperblock(r, size)
	if base < 0 {
		return nil, errors.New("not an HDF5 file")
	}
	f := &File{
		path: path,
		r:    io.NewSectionReader(r, base, size-base),
		size: uint64(size - base),
	}
	f.metadata.resize(metadataCacheSize)
	f.chunks.resize(defaultChunkCacheSize)
	if err := f.readSuperblock(); err != nil {
		return nil, err
	}
	return f, nil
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
