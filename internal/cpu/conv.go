package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// bordered returns the layout with a border on every side.
func (l layout) bordered(border int) layout {
	l.height, l.width = l.height+2*border, l.width+2*border
	return l
}

// interior returns line y of the image within a bordered one.
func (l layout) interior(image []float32, border, y int) []float32 {
	return image[(y+border)*l.line()+border*l.pitch:][:l.line()-2*border*l.pitch]
}

// padded returns x within a border of zeros.
func (c *compiler) padded(x *value, border int) *value {
	if border == 0 {
		return x
	}
	l := x.bordered(border)
	return c.deferred(l, moveCost*x.size(), func(dst []float32, worker, block int) {
		src := x.block(worker, block)
		for y := range x.height {
			copy(l.interior(dst, border, y), src[y*x.line():])
		}
	}, x)
}

// runs visits the parts of the range [lo, hi) that lie in successive runs of a length, with bounds within the run.
func runs(lo, hi, length int, visit func(run, lo, hi int)) {
	for run := lo / length; run*length < hi; run++ {
		visit(run, max(lo-run*length, 0), min(hi-run*length, length))
	}
}

// conv is a product whose rows are output pixels, and whose sums run along each line of the window.
func (c *compiler) conv(n *graph.Node, x *value) *value {
	l, w := c.layoutOf(n), n.Window
	x = c.padded(x, w.Padding)
	product := kernel.Product{
		Rows: grid(l.height, l.width, w.Stride*x.line(), w.Stride*x.pitch), Cols: l.pitch,
		Depth: x.channels, AStep: l.rows, BStep: l.pitch, CStep: l.pitch, Interleave: l.rows,
	}
	runsPerLine := w.Size
	if x.pitch == x.channels*x.rows { // no padding interrupts a line
		runsPerLine, product.Depth = 1, w.Size*x.channels
	}
	for i, start := range grid(w.Size, runsPerLine, x.line(), x.pitch) {
		product.Taps = append(product.Taps, kernel.Tap{A: start, B: int32(i * product.Depth * l.pitch)})
	}
	weight, bias := c.like(l, c.weight(n.Weight)), c.like(l, c.weight(n.Bias))
	lineCost := l.width * len(weight)

	if c.onlyReadBy(n, graph.MaxPool) && len(c.users[n]) == 1 && l.size() <= deferLimit {
		return c.deferred(l, x.cost+l.height*lineCost, func(dst []float32, worker, block int) {
			c.set.Product(dst, x.block(worker, block), weight, bias, &product)
		}, x)
	}
	out := c.stored(l)
	c.add(step{
		size: func(rows int) (int, int) { return l.count(rows) * l.height, lineCost },
		run: func(worker, lo, hi int) {
			runs(lo, hi, l.height, func(block, top, bottom int) {
				part := product
				part.Rows = part.Rows[top*l.width : bottom*l.width]
				c.set.Product(out.blocks(block, block+1)[top*l.line():], x.block(worker, block), weight, bias, &part)
			})
		},
	}, x)
	return out
}

// convInputGrad spreads each line of gradients back through each tap of the window.
func (c *compiler) convInputGrad(n *graph.Node, grad *value) *value {
	l, w := c.layoutOf(n), n.Window
	weight, wide := c.like(l, c.transposed(n.Weight)), l.bordered(w.Padding)
	taps, sums := grid(w.Size, w.Size, wide.line(), l.pitch), c.scratch(wide.size())
	product := kernel.Product{
		Rows: offsets(grad.width, grad.pitch), Cols: l.pitch, Taps: oneTap, Depth: grad.channels,
		AStep: l.rows, BStep: l.pitch, CStep: w.Stride * l.pitch, Accumulate: true, Interleave: l.rows,
	}
	return c.filled(l, grad.cost+grad.pixels()*len(weight), func(dst []float32, worker, block int) {
		src, sum := grad.block(worker, block), sums[worker]
		clear(sum)
		for i, tap := range taps {
			for y := range grad.height {
				c.set.Product(sum[y*w.Stride*wide.line()+int(tap):], src[y*grad.line():], weight[i*grad.channels*l.pitch:], nil, &product)
			}
		}
		for y := range l.height {
			copy(dst[y*l.line():], wide.interior(sum, w.Padding, y))
		}
	}, grad)
}

// convWeightGrad is a product whose rows are the window's elements, and whose sums run along each line of
// gradients. A small weight has too few rows to share among workers, so the batch is also cut into groups,
// whose sums are added afterwards.
func (c *compiler) convWeightGrad(n *graph.Node, grad, x *value) {
	const (
		mostGroups  = 8
		mostPartial = 64 << 10 // elements in the sums of all groups
		slice       = 36       // rows of the weight in a unit of work: whole tiles of most heights
	)
	w := n.Window
	x = c.padded(x, w.Padding)
	product := kernel.Product{
		Cols: grad.pitch, Depth: grad.width, AStep: w.Stride * x.pitch, BStep: grad.pitch, CStep: grad.pitch, Interleave: x.rows,
	}
	for _, tap := range grid(w.Size, w.Size, x.line(), x.pitch) {
		for channel := range x.channels {
			product.Rows = append(product.Rows, tap+int32(channel*x.rows))
		}
	}
	for y := range grad.height {
		product.Taps = append(product.Taps, kernel.Tap{A: int32(y * w.Stride * x.line()), B: int32(y * grad.line())})
	}

	size, slices := len(product.Rows)*grad.pitch, ceilDiv(len(product.Rows), slice)
	groups := func(rows int) int { return max(1, min(grad.count(rows), mostGroups, mostPartial/size)) }
	parts := c.buffer(groups(c.MaxRows) * size)
	c.add(step{
		size: func(rows int) (int, int) {
			return groups(rows) * slices, grad.count(rows) * (grad.cost + grad.pixels()*size) / (groups(rows) * slices)
		},
		run: func(worker, lo, hi int) {
			blocks, count := grad.count(c.batch.Rows), groups(c.batch.Rows)
			runs(lo, hi, slices, func(group, lo, hi int) {
				part, dst := product, parts.data[group*size+lo*slice*grad.pitch:]
				part.Rows = part.Rows[lo*slice : min(hi*slice, len(part.Rows))]
				for block := group * blocks / count; block < (group+1)*blocks/count; block++ {
					c.set.Product(dst, x.block(worker, block), grad.block(worker, block), nil, &part)
					part.Accumulate = true
				}
			})
		},
	}, grad, x)
	c.sumParts(n.Weight, parts, grad.layout, groups)
}
