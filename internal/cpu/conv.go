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
	return c.deferred(l, moveCost*x.size(), func(dst []float32, worker, row int) {
		src := x.row(worker, row)
		for y := range x.height {
			copy(l.interior(dst, border, y), src[y*x.line():])
		}
	}, x)
}

// runs visits the parts of the range [lo, hi) that lie in successive blocks, with bounds within the block.
func runs(lo, hi, blockSize int, visit func(block, lo, hi int)) {
	for block := lo / blockSize; block*blockSize < hi; block++ {
		visit(block, max(lo-block*blockSize, 0), min(hi-block*blockSize, blockSize))
	}
}

// conv is a product whose rows are output pixels, and whose sums run along each line of the window.
func (c *compiler) conv(n *graph.Node, x *value) *value {
	l, w := layoutOf(n.Shape), n.Window
	x = c.padded(x, w.Padding)
	product := kernel.Product{
		Rows: grid(l.height, l.width, w.Stride*x.line(), w.Stride*x.pitch), Cols: l.pitch,
		Depth: x.channels, AStep: 1, BStep: l.pitch, CStep: l.pitch,
	}
	runsPerLine := w.Size
	if x.pitch == x.channels { // no padding interrupts a line
		runsPerLine, product.Depth = 1, w.Size*x.channels
	}
	for i, start := range grid(w.Size, runsPerLine, x.line(), x.pitch) {
		product.Taps = append(product.Taps, kernel.Tap{A: start, B: int32(i * product.Depth * l.pitch)})
	}
	weight, bias := c.weight(n.Weight), c.weight(n.Bias)
	lineCost := l.width * len(weight)

	if c.onlyReadBy(n, graph.MaxPool) && len(c.users[n]) == 1 && l.size() <= deferLimit {
		return c.deferred(l, x.cost+l.height*lineCost, func(dst []float32, worker, row int) {
			c.set.Product(dst, x.row(worker, row), weight, bias, &product)
		}, x)
	}
	out := c.stored(l)
	c.add(step{
		size: func(rows int) (int, int) { return rows * l.height, lineCost },
		run: func(worker, lo, hi int) {
			runs(lo, hi, l.height, func(row, top, bottom int) {
				part := product
				part.Rows = part.Rows[top*l.width : bottom*l.width]
				c.set.Product(out.rows(row, row+1)[top*l.line():], x.row(worker, row), weight, bias, &part)
			})
		},
	}, x)
	return out
}

// convInputGrad spreads each line of gradients back through each tap of the window.
func (c *compiler) convInputGrad(n *graph.Node, grad *value) *value {
	l, w := layoutOf(n.Shape), n.Window
	weight, wide := c.transposed(n.Weight, l.pitch), l.bordered(w.Padding)
	taps, sums := grid(w.Size, w.Size, wide.line(), l.pitch), c.scratch(wide.size())
	product := kernel.Product{
		Rows: offsets(grad.width, grad.pitch), Cols: l.pitch, Taps: oneTap, Depth: grad.channels,
		AStep: 1, BStep: l.pitch, CStep: w.Stride * l.pitch, Accumulate: true,
	}
	return c.filled(l, grad.cost+grad.pixels()*len(weight), func(dst []float32, worker, row int) {
		src, sum := grad.row(worker, row), sums[worker]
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
	product := kernel.Product{Cols: grad.pitch, Depth: grad.width, AStep: w.Stride * x.pitch, BStep: grad.pitch, CStep: grad.pitch}
	for _, tap := range grid(w.Size, w.Size, x.line(), x.pitch) {
		for channel := range x.channels {
			product.Rows = append(product.Rows, tap+int32(channel))
		}
	}
	for y := range grad.height {
		product.Taps = append(product.Taps, kernel.Tap{A: int32(y * w.Stride * x.line()), B: int32(y * grad.line())})
	}

	size, slices := c.slots[n.Weight].size(), ceilDiv(len(product.Rows), slice)
	groups := func(rows int) int { return max(1, min(rows, mostGroups, mostPartial/size)) }
	partial := c.buffer(groups(c.MaxRows) * size)
	c.add(step{
		size: func(rows int) (int, int) {
			return groups(rows) * slices, rows * (grad.cost + grad.pixels()*size) / (groups(rows) * slices)
		},
		run: func(worker, lo, hi int) {
			rows, count := c.batch.Rows, groups(c.batch.Rows)
			runs(lo, hi, slices, func(group, lo, hi int) {
				part, dst := product, partial.data[group*size+lo*slice*grad.pitch:]
				part.Rows = part.Rows[lo*slice : min(hi*slice, len(part.Rows))]
				for row := group * rows / count; row < (group+1)*rows/count; row++ {
					c.set.Product(dst, x.row(worker, row), grad.row(worker, row), nil, &part)
					part.Accumulate = true
				}
			})
		},
	}, grad, x)

	dst, accumulate := c.gradient(n.Weight)
	c.add(step{
		size: func(rows int) (int, int) { return len(product.Rows), moveCost * groups(rows) * grad.pitch },
		run: func(_, lo, hi int) {
			sumRows(c.set, dst[lo*grad.pitch:hi*grad.pitch], partial.data[lo*grad.pitch:], groups(c.batch.Rows), size, accumulate)
		},
	}, partial.value())
}
