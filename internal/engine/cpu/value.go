package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A value is memory in a layout. Most are stored for the whole batch. A deferred one is instead computed
// a block at a time by the step that reads it, and so never leaves the cache.
type value struct {
	layout
	buffers []*buffer // its own and any winners, or if it is deferred, those it is computed from
	compute func(worker, block int) []float32
	cost    int // of compute, or of the formula for one element

	formula formula  // if it is lazy; its buffers too are then those it is computed from
	sources []source // of the formula, that have its layout
	norm    *norm    // if the formula only scales and shifts its one source
	levels  *levels  // if it only dequantizes, and perhaps applies a gate

	foreign bool // it is the caller's or a weight, so it has no slack and is never overwritten
	shared  bool // it is the same for all rows
}

// rowStep returns the distance from one row of the batch to the next.
func (v *value) rowStep() int {
	if v.shared {
		return 0
	}
	return v.images * v.size()
}

// A filler writes one block of a value.
type filler func(dst []float32, worker, block int)

func (c *compiler) stored(l layout) *value {
	c.checkLayout(l)
	size := l.count(c.MaxRows) * l.size()
	if l.bytes {
		size = ceilDiv(size, 4)
	}
	return &value{layout: l, buffers: []*buffer{c.buffer(size + slack)}}
}

// slack follows each stored value, so that packing can read whole vectors.
const slack = cacheLine

// over returns memory for n's value, laid out as x, which is its operand in. That is the memory of x, or of one of its
// sources, if nothing else will read it. It spares the cache a copy.
func (c *compiler) over(n, in *graph.Node, x *value) *value {
	sources := x.sources
	if x.formula == nil {
		sources = []source{{in, x}}
	}
	for _, s := range sources {
		if c.lastUser[root(s.node)] == n && !s.node.Shared && !c.narrow {
			return &value{layout: x.layout, buffers: s.buffers[:1]}
		}
	}
	return c.stored(x.layout)
}

// filled returns a stored value whose blocks fill writes.
func (c *compiler) filled(l layout, cost int, fill filler) *value {
	out := c.stored(l)
	c.addBlocks(l, cost, func(worker, block int) { fill(out.blocks(block, block+1), worker, block) })
	return out
}

// deferLimit is the most elements in a block that is worth deferring: a part of the second-level cache.
const deferLimit = 64 << 10

// deferred returns a value whose blocks fill writes on demand, over the worker's previous block.
func (c *compiler) deferred(l layout, cost int, fill filler, from ...*value) *value {
	scratch := c.scratch(l.size())
	v := &value{layout: l, cost: cost, compute: func(worker, block int) []float32 {
		fill(scratch[worker], worker, block)
		return scratch[worker]
	}}
	for _, in := range from {
		v.buffers = append(v.buffers, in.buffers...)
	}
	return v
}

// blocks returns some blocks of a stored value.
func (v *value) blocks(lo, hi int) []float32 {
	size := v.size()
	return v.buffers[0].data[lo*size : hi*size : hi*size]
}

// from returns a stored value from an element on. A nil value has none.
func (v *value) from(element int) []float32 {
	if v == nil {
		return nil
	}
	return v.buffers[0].data[element:]
}

// bytesFrom is from for a value of bytes.
func (v *value) bytesFrom(element int) []byte {
	if v == nil {
		return nil
	}
	return executor.Bytes(v.buffers[0].data)[element:]
}

// pixelRange returns some pixels of a stored value, counted through all its blocks.
func (v *value) pixelRange(lo, hi int) []float32 {
	if v == nil {
		return nil
	}
	return v.buffers[0].data[lo*v.pitch : hi*v.pitch]
}

// pixel returns the channels of one pixel of a stored value, without their padding.
func (v *value) pixel(i int) []float32 { return v.from(i * v.pitch)[:v.channels] }

// clearPadding zeroes what follows the channels of some pixels.
func (l layout) clearPadding(pixels []float32) {
	for at := 0; at < len(pixels) && l.channels*l.rows < l.pitch; at += l.pitch {
		clear(pixels[at:][l.channels:l.pitch])
	}
}

func (v *value) block(worker, i int) []float32 {
	if v.compute != nil {
		return v.compute(worker, i)
	}
	return v.blocks(i, i+1)
}
