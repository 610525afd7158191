package cpu

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

const cacheLine = 16 // float32s

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// aligned returns n zeros that start a cache line.
func aligned(n int) []float32 {
	x := make([]float32, n+cacheLine)
	skip := int(-uintptr(unsafe.Pointer(&x[0])) / 4 % cacheLine)
	return x[skip:][:n:n]
}

// A buffer is memory that the steps from first to last use. Other buffers have it before and after.
type buffer struct {
	size, first, last int
	offset            int
	data              []float32
}

// value wraps the buffer, so that a step can name it among the values that it touches.
func (b *buffer) value() *value { return &value{buffers: []*buffer{b}} }

// place gives each buffer the lowest place in one block that is free for its whole life, largest first.
func place(buffers []*buffer) error {
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(b.size, a.size) })
	var placed []*buffer // by offset
	size := 0
	for _, b := range buffers {
		if b.size > math.MaxInt32 { // kernels hold offsets in 32 bits
			return fmt.Errorf("a layer's output for the batch would take %d GiB, and the limit is 8: use a smaller batch", b.size>>28)
		}
		for _, other := range placed {
			if other.first <= b.last && b.first <= other.last && other.offset < b.offset+b.size {
				b.offset = max(b.offset, roundUp(other.offset+other.size, cacheLine))
			}
		}
		i, _ := slices.BinarySearchFunc(placed, b, func(a, b *buffer) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, i, b)
		size = max(size, b.offset+b.size)
	}
	block := aligned(size)
	for _, b := range buffers {
		b.data = block[b.offset:][:b.size:b.size]
	}
	return nil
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
