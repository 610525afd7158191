package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A narrow program's convolutions have too few channels to be worth packing. They read weights where they lie, and
// pass images between layers a block at a time, within the cache.

// isNarrow reports whether a program has such convolutions, and does nothing to images that this file cannot.
func isNarrow(program *graph.Graph) bool {
	narrow := false
	for _, n := range program.Nodes {
		if n.Op.Def() != nil && !n.Shared && !n.Summed && !fitsNarrow(n) {
			return false
		}
		narrow = narrow || n.Op == graph.Conv && !n.Shared
	}
	return narrow
}

// fitsNarrow reports whether an operation of the table works on single vectors, or is one that narrow images may meet.
func fitsNarrow(n *graph.Node) bool {
	isVector := func(n *graph.Node) bool { return len(n.Shape) == 2 && n.Shape[0] == 1 }
	isImage := func(n *graph.Node) bool { return len(n.Shape) == 4 && n.Shape[0] == 1 && hasFloats(n) && !n.Shared }
	higher := func(n *graph.Node) bool { return len(n.Shape) > 2 }
	if !higher(n) && !slices.ContainsFunc(n.Reads(), higher) {
		return true
	}
	switch n.Op {
	case graph.Input, graph.ReLU:
		return isImage(n)
	case graph.Add:
		return isImage(n.In[0]) && isImage(n.In[1]) && slices.Equal(n.In[0].Shape, n.In[1].Shape)
	case graph.Reshape:
		return isImage(n) && isVector(n.In[0]) || isVector(n) && isImage(n.In[0])
	case graph.Conv:
		w := windowOf(n)
		return isImage(n) && n.IsLayer() && n.Narrow() && groupsOf(n) == 1 && w.square() && w.x.dilation == 1
	case graph.MaxPool:
		w := windowOf(n)
		tiles := w.x == side{size: w.x.size, stride: w.x.size, dilation: 1}
		return isImage(n) && w.square() && tiles && !n.Attr.(graph.Window).Ceil
	}
	return false
}

// interior returns line y of the image within a bordered one.
func (l layout) interior(image []float32, border, y int) []float32 {
	return image[(y+border)*l.line()+border*l.pitch:][:l.line()-2*border*l.pitch]
}

// narrowPadded returns x within a border of zeros.
func (c *compiler) narrowPadded(x *value, w window) *value {
	border := w.x.before
	if border == 0 {
		return x
	}
	l := x.bordered(w)
	return c.deferred(l, moveCost*x.size(), func(dst []float32, worker, block int) {
		src := x.block(worker, block)
		for y := range x.height {
			copy(l.interior(dst, border, y), src[y*x.line():])
		}
	}, x)
}

// narrowConv is a product whose rows are output pixels, and whose sums run along each line of the window.
func (c *compiler) narrowConv(n *graph.Node, x *value) *value {
	l, w := c.layoutOf(n.Shape, 1), windowOf(n)
	x = c.narrowPadded(x, w)
	product := kernel.GEMM{
		Rows: grid(l.height, l.width, w.x.stride*x.line(), w.x.stride*x.pitch), Cols: l.pitch,
		Depth: x.channels, AStep: l.rows, BStep: l.pitch, CStep: l.pitch, Interleave: l.rows,
	}
	runsPerLine := w.x.size
	if x.pitch == x.channels*x.rows { // no padding interrupts a line
		runsPerLine, product.Depth = 1, w.x.size*x.channels
	}
	for i, start := range grid(w.x.size, runsPerLine, x.line(), x.pitch) {
		product.Taps = append(product.Taps, kernel.Tap{A: start, B: int32(i * product.Depth * l.pitch)})
	}
	weight, bias := c.like(l, c.matrix(n.In[1])), c.like(l, c.weight(n.Operand(2)))
	lineCost := l.width * weight.size

	if c.onlyReadBy(n, graph.MaxPool) && len(c.users[n]) == 1 && l.size() <= deferLimit {
		out := c.deferred(l, x.cost+l.height*lineCost, func(dst []float32, worker, block int) {
			c.set.GEMM(dst, x.block(worker, block), weight.data, bias.values(), &product)
		}, x)
		out.buffers = append(out.buffers, weight) // a computed one must last until the pool
		return out
	}
	out := c.stored(l)
	c.add(step{
		size: func(rows int) (int, int) { return l.lines(rows), lineCost },
		run: func(worker, lo, hi int) {
			runs(lo, hi, l.height, func(block, top, bottom int) {
				part := product
				part.Rows = part.Rows[top*l.width : bottom*l.width]
				dst := out.blocks(block, block+1)[top*l.line():]
				c.set.GEMM(dst, x.block(worker, block), weight.data, bias.values(), &part)
			})
		},
	})
	return out
}

// narrowInputGrad spreads each line of gradients back through each tap of the window.
func (c *compiler) narrowInputGrad(n *graph.Node, grad *value) *value {
	l, w := c.layoutOf(n.Shape, 1), windowOf(n.Of)
	weight, wide := c.like(l, c.transposed(n.Of.In[1])), l.bordered(w)
	taps, sums := grid(w.x.size, w.x.size, wide.line(), l.pitch), c.scratch(wide.size())
	product := kernel.GEMM{
		Rows: offsets(grad.width, grad.pitch), Cols: l.pitch, Taps: oneTap, Depth: grad.channels,
		AStep: l.rows, BStep: l.pitch, CStep: w.x.stride * l.pitch, Interleave: l.rows,
	}
	return c.filled(l, grad.cost+grad.pixels()*weight.size, func(dst []float32, worker, block int) {
		src, sum := grad.block(worker, block), sums[worker]
		clear(sum)
		for i, tap := range taps {
			for y := range grad.height {
				part := product
				part.Addend = sum[y*w.x.stride*wide.line()+int(tap):]
				c.set.GEMM(part.Addend, src[y*grad.line():], weight.data[i*grad.channels*l.pitch:], nil, &part)
			}
		}
		for y := range l.height {
			copy(dst[y*l.line():], wide.interior(sum, w.x.before, y))
		}
	})
}

// narrowWeightGrad is a product whose rows are the window's elements, and whose sums run along each line of
// gradients. A small weight has too few rows to share among workers, so the batch is also cut into groups,
// whose sums are added afterwards.
func (c *compiler) narrowWeightGrad(n *graph.Node, grad, x *value) {
	const (
		mostGroups  = 8
		mostPartial = 64 << 10 // elements in the sums of all groups
		slice       = 36       // rows of the weight in a unit of work: whole tiles of most heights
	)
	w := windowOf(n.Of)
	x = c.narrowPadded(x, w)
	product := kernel.GEMM{
		Cols: grad.pitch, Depth: grad.width,
		AStep: w.x.stride * x.pitch, BStep: grad.pitch, CStep: grad.pitch, Interleave: x.rows,
	}
	for _, tap := range grid(w.x.size, w.x.size, x.line(), x.pitch) {
		for channel := range x.channels {
			product.Rows = append(product.Rows, tap+int32(channel*x.rows))
		}
	}
	for y := range grad.height {
		product.Taps = append(product.Taps, kernel.Tap{A: int32(y * w.x.stride * x.line()), B: int32(y * grad.line())})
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
					c.set.GEMM(dst, x.block(worker, block), grad.block(worker, block), nil, &part)
					part.Addend = dst
				}
			})
		},
	})
	c.sumParts(n.Attr.(graph.Trained).Weight, parts, grad.layout, groups)
}

func (c *compiler) narrowPool(n *graph.Node, x *value) *value {
	out := c.pooled(n)
	pool := tiling(windowOf(n), x.layout, out.layout)
	c.addBlocks(out.layout, x.cost+moveCost*x.size(), func(worker, block int) {
		c.set.MaxPool(out.blocks(block, block+1), out.winnersOf(block), x.block(worker, block), pool)
	})
	return out
}

func tiling(w window, image, pooled layout) *kernel.Pool {
	return &kernel.Pool{
		Corners:  grid(pooled.height, pooled.width, w.x.stride*image.line(), w.x.stride*image.pitch),
		Taps:     grid(w.x.size, w.x.size, image.line(), image.pitch),
		Channels: image.pitch,
	}
}

func (c *compiler) narrowPoolGrad(n *graph.Node, grad, pooled *value) *value {
	l := c.layoutOf(n.Shape, 1)
	pool := tiling(windowOf(n.Of), l, pooled.layout)
	uncovered := len(pool.Corners)*len(pool.Taps) < l.pixels()
	fill := func(dst []float32, worker, block int) {
		if uncovered {
			clear(dst)
		}
		c.set.MaxPoolGrad(dst, pooled.winnersOf(block), grad.block(worker, block), pool)
	}
	if c.onlyReadBy(n, graph.ConvWeightGrad, graph.ConvInputGrad) && l.size() <= deferLimit {
		return c.deferred(l, moveCost*l.size(), fill, grad, pooled)
	}
	return c.filled(l, moveCost*l.size(), fill)
}

// like returns weights whose lines are laid out as pixels of l. If that is interleaved, it appends a step that
// repeats each weight for every lane.
func (c *compiler) like(l layout, weights *buffer) *buffer {
	if l.rows == 1 || weights == nil {
		return weights
	}
	pitch := roundUp(l.channels, kernel.Lanes)
	lines := weights.size / pitch
	dst := fixed(aligned(lines * l.pitch))
	c.each(lines, moveCost*l.pitch, func(_, line int) {
		for i, w := range weights.data[line*pitch:][:l.channels] {
			lanes := dst.data[line*l.pitch+i*l.rows:][:l.rows]
			for j := range lanes {
				lanes[j] = w
			}
		}
	})
	return dst
}
