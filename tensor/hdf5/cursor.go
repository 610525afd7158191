package hdf5

import (
	"bytes"
	"math"
	"math/bits"
)

// The file writes both of these as a field with all its bits set, whatever the field's size.
const (
	undefined = math.MaxUint64 // the address of what was never written
	unlimited = math.MaxUint64 // the maximum size of a dimension that can grow without end
)

const (
	// maxCount caps the counts and sizes that are read from a file. No file could hold so much, and sums of such
	// numbers cannot overflow.
	maxCountBits = 48
	maxCount     = 1 << maxCountBits

	// maxProduct bounds numbers that are made by multiplying, well short of overflow.
	maxProductBits = 62
	maxProduct     = 1 << maxProductBits
)

// A cursor decodes little-endian fields, one after another. It keeps its first error and yields zeros from then on,
// so a caller may read several fields and check err once. A copy of a cursor advances on its own.
type cursor struct {
	f    *File  // gives the sizes of addresses and lengths
	what string // names the structure in errors
	b    []byte // what is left to read
	err  error
}

// cursor returns a cursor at the start of b.
func (f *File) cursor(what string, b []byte) cursor {
	return cursor{f: f, what: what, b: b}
}

// fail records err unless the cursor has failed already, and returns the first error. A complaint about a field
// goes through it, because the field may be only the zero that an earlier failure left.
func (c *cursor) fail(err error) error {
	if c.err == nil {
		c.err = err
	}
	return c.err
}

// bytes returns the next n bytes, or nil after a failure.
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

// uint reads an unsigned integer of size bytes.
func (c *cursor) uint(size int) uint64 {
	var v uint64
	for i, b := range c.bytes(size) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

// int is like uint, but caps the result at maxCount.
func (c *cursor) int(size int) int { return int(min(c.uint(size), maxCount)) }

// optional is like uint, but returns undefined (which equals unlimited) if all the field's bits are set.
func (c *cursor) optional(size int) uint64 {
	if v := c.uint(size); bits.OnesCount64(v) < 8*size {
		return v
	}
	return undefined
}

// address reads a field that is as wide as the superblock's "size of offsets".
func (c *cursor) address() uint64 { return c.optional(c.f.offsetSize) }

// length reads a field that is as wide as the superblock's "size of lengths".
func (c *cursor) length() int { return c.int(c.f.lengthSize) }

// cString reads a string and the zero byte that ends it.
func (c *cursor) cString() string {
	end := bytes.IndexByte(c.b, 0) // -1 makes the next line fail
	s := string(c.bytes(end))
	c.skip(1)
	return s
}

// log2 returns the base-2 logarithm of n, rounded down, or -1 for 0.
func log2(n int) int { return bits.Len(uint(n)) - 1 }

func isPowerOfTwo(n int) bool { return n > 0 && n&(n-1) == 0 }

// ceilDiv returns a/b, rounded up.
func ceilDiv(a, b int) int { return a/b + min(a%b, 1) }

// bytesFor returns the size of the smallest field that can hold n.
func bytesFor(n int) int { return log2(n)/8 + 1 }
