package cpu

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

const cacheLine = 16 // float32s

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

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

// runs visits the parts of the range [lo, hi) that lie in successive runs of a length, with bounds within the run.
func runs(lo, hi, length int, visit func(run, lo, hi int)) {
	for run := lo / length; run*length < hi; run++ {
		visit(run, max(lo-run*length, 0), min(hi-run*length, length))
	}
}

// offsets returns the table 0, step, 2·step, … of n entries.
func offsets(n, step int) []int32 { return grid(1, n, 0, step) }

// grid returns the offsets of lines × columns points, line by line.
func grid(lines, columns, lineStep, columnStep int) []int32 {
	table := make([]int32, 0, lines*columns)
	for y := range lines {
		for x := range columns {
			table = append(table, int32(y*lineStep+x*columnStep))
		}
	}
	return table
}
