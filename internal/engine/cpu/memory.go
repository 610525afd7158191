package cpu

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

const cacheLine = 16 // float32s

// aligned returns n zeros that start a cache line.
func aligned(n int) []float32 {
	x := make([]float32, n+cacheLine)
	memory.AdviseHugePages(x)
	skip := int(-uintptr(unsafe.Pointer(&x[0])) / 4 % cacheLine)
	return x[skip:][:n:n]
}

// A buffer is memory that the steps from first to last use. Other buffers have it before and after.
// Its data is there only once the plan is compiled.
type buffer struct {
	size, first, last int
	offset            int
	data              []float32
	parts             []*buffer
}

// fixed wraps memory that the plan does not place.
func fixed(data []float32) *buffer { return &buffer{size: len(data), data: data} }

// part returns a buffer that will be a range of b.
func (b *buffer) part(offset, size int) *buffer {
	b.parts = append(b.parts, &buffer{offset: offset, size: size})
	return b.parts[len(b.parts)-1]
}

func (b *buffer) within(block []float32) {
	b.data = block[b.offset:][:b.size:b.size]
	for _, p := range b.parts {
		p.within(b.data)
	}
}

// values returns the data, or nil if there is no buffer.
func (b *buffer) values() []float32 {
	if b == nil {
		return nil
	}
	return b.data
}

// buffer returns memory that lives from this stage on.
func (c *compiler) buffer(size int) *buffer {
	b := &buffer{size: size, first: len(c.stages), last: len(c.stages)}
	c.buffers = append(c.buffers, b)
	return b
}

// keep makes a value's memory last until the end of this stage.
func (c *compiler) keep(v *value) {
	for _, b := range v.buffers {
		b.last = max(b.last, len(c.stages))
	}
}

// lasting returns memory that starts as zeros, and is kept between runs.
func (c *compiler) lasting(size int) *buffer {
	b := c.buffer(size)
	b.first, b.last = 0, 1<<30
	return b
}

// private returns memory for each worker to use within this stage.
func (c *compiler) private(size int) (buffers []*buffer) {
	size = roundUp(size, cacheLine)
	all := c.buffer(c.Threads * size)
	for worker := range c.Threads {
		buffers = append(buffers, all.part(worker*size, size))
	}
	return buffers
}

// scratch returns private memory for each worker that starts as zeros, and is kept between runs.
func (c *compiler) scratch(size int) [][]float32 {
	s := make([][]float32, c.Threads)
	for i := range s {
		s[i] = c.owned(size)
	}
	return s
}

// owned returns zeros that the plan keeps, outside its block.
func (c *compiler) owned(size int) []float32 {
	c.ownedSize += size
	if !c.checkMemory("what a plan keeps between runs", 4*c.ownedSize) {
		return nil
	}
	return aligned(size)
}

// place gives each buffer the lowest place in one block that is free for its whole life, largest first.
// It returns the size of the block.
func place(buffers []*buffer) (size int) {
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(b.size, a.size) })
	var placed []*buffer // by offset
	for _, b := range buffers {
		for _, other := range placed {
			if other.first <= b.last && b.first <= other.last && other.offset < b.offset+b.size {
				b.offset = max(b.offset, roundUp(other.offset+other.size, cacheLine))
			}
		}
		i, _ := slices.BinarySearchFunc(placed, b, func(a, b *buffer) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, i, b)
		size = max(size, b.offset+b.size)
	}
	return size
}
