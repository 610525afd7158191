package hdf5

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
)

const (
	undefined = math.MaxUint64 // the address of what was never written, and the length of an unlimited dimension
	maxBlock  = 256 << 20      // the bytes in one piece of metadata
)

// within checks that the file has n bytes at an address.
func (f *File) within(what string, at, n uint64) error {
	if at > f.size || n > f.size-at {
		return corrupt("the %s, of %d bytes at %d, lies outside the file's %d", what, n, at, f.size)
	}
	return nil
}

func (f *File) readInto(what string, dst []byte, at uint64) error {
	if n, err := f.r.ReadAt(dst, int64(at)); n < len(dst) {
		return fmt.Errorf("reading the %s at %d: %w", what, at, err)
	}
	return nil
}

// read returns a piece of metadata.
func (f *File) read(what string, at, n uint64) ([]byte, error) {
	if err := f.within(what, at, n); err != nil {
		return nil, err
	} else if n > maxBlock {
		return nil, corrupt("the %s at %d claims %d bytes", what, at, n)
	}
	b := make([]byte, n)
	return b, f.readInto(what, b, at)
}

// A structure is a kind of metadata block.
type structure struct {
	name    string
	magic   string // what it begins with
	checked bool   // it ends with a checksum
}

// block returns a cursor over the n bytes that follow a structure's magic. A failure is left in the cursor.
func (f *File) block(s structure, at uint64, n int) cursor {
	if n += len(s.magic); s.checked {
		n += 4
	}
	b, err := cached(&f.metadata, cacheKey{s.name, at, n}, func() ([]byte, int, error) {
		b, err := f.read(s.name, at, uint64(n))
		switch {
		case err != nil:
			return nil, 0, err
		case !bytes.HasPrefix(b, []byte(s.magic)):
			return nil, 0, corrupt("the %s at %d lacks its signature", s.name, at)
		case !s.checked:
			return b[len(s.magic):], n, nil
		case len(b) < len(s.magic)+4 || !checksumHolds(b):
			return nil, 0, corrupt("the %s at %d fails its checksum", s.name, at)
		}
		return b[len(s.magic) : n-4], n, nil
	})
	return cursor{f, s.name, b, err}
}

// A cursor decodes little-endian fields. After its first error it yields zeros.
type cursor struct {
	f    *File
	what string
	b    []byte
	err  error
}

func (f *File) cursor(what string, b []byte) cursor { return cursor{f: f, what: what, b: b} }

// bytes returns the next n bytes, or nil.
func (c *cursor) bytes(n int) []byte {
	if c.err == nil && (n < 0 || n > len(c.b)) {
		c.err = corrupt("the %s ends too soon", c.what)
	}
	if c.err != nil {
		return nil
	}
	b := c.b[:n:n]
	c.b = c.b[n:]
	return b
}

func (c *cursor) skip(n int) { c.bytes(n) }

func (c *cursor) uint(size int) uint64 {
	var v uint64
	for i, b := range c.bytes(size) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

// int reads a count. One that no file could hold is capped, so that sums of counts cannot overflow.
func (c *cursor) int(size int) int { return int(min(c.uint(size), 1<<48)) }

// optional reads a number whose bits are all set if it is undefined.
func (c *cursor) optional(size int) uint64 {
	if v := c.uint(size); bits.OnesCount64(v) < 8*size {
		return v
	}
	return undefined
}

func (c *cursor) address() uint64 { return c.optional(c.f.offsetSize) }
func (c *cursor) length() int     { return c.int(c.f.lengthSize) }

// terminated reads a string and the zero that ends it.
func (c *cursor) terminated() string {
	s := string(c.bytes(bytes.IndexByte(c.b, 0)))
	c.skip(1)
	return s
}

func log2(n int) int          { return bits.Len(uint(n)) - 1 }
func isPowerOfTwo(n int) bool { return n > 0 && n&(n-1) == 0 }
func ceilDiv(a, b int) int    { return a/b + min(a%b, 1) }

// bytesFor returns the size of a field that counts up to n.
func bytesFor(n int) int { return log2(n)/8 + 1 }
