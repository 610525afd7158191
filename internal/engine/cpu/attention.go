package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// matrices returns a view whose last axis is contiguous, as the kernels of products need.
func (c *compiler) matrices(x *view) *view {
	if last := len(x.shape) - 1; x.shape[last] > 1 && x.strides[last] != 1 {
		return c.denseCopy(x)
	}
	return x
}

// matrix returns the memory of one of the matrices in a batch, whose axes are all but the last two.
func (x *view) matrix(i int) []float32 {
	axes := len(x.shape) - 2
	perRow := graph.Size(x.shape[:axes])
	return x.row(i / perRow)[x.at(i%perRow, axes):]
}

// lineStep returns the distance between the lines of the view's matrices.
func (x *view) lineStep() int { return x.strides[len(x.shape)-2] }

// matMul multiplies two batches of matrices, neither of which is packed.
func (c *compiler) matMul(n *graph.Node) *view {
	const block = 48 // lines of the result in a unit of work
	if len(n.In[0].Shape) < 2 || len(n.In[1].Shape) < 2 {
		return nil
	}
	axes := len(n.Shape) - 2
	spread := func(x *view) *view { return x.broadcast(slices.Concat(n.Shape[:axes], x.shape[len(x.shape)-2:])) }
	a, b := spread(c.view(n.In[0])), spread(c.matrices(c.view(n.In[1])))
	out := c.cleared(c.layoutOf(n.Shape, axes+1)).view(n.Shape, axes+1)

	lines, depth, cols := a.shape[axes], a.shape[axes+1], n.Shape[axes+1]
	starts, blocks := offsets(min(block, lines), a.lineStep()), ceilDiv(lines, block)
	perRow := graph.Size(n.Shape[:axes]) * blocks
	c.addUnits(func(rows int) int { return rows * perRow }, len(starts)*depth*cols, func(_, unit int) {
		i, first := unit/blocks, unit%blocks*block
		dst, left := out.matrix(i)[first*out.lineStep():], a.matrix(i)[first*a.lineStep():]
		c.set.GEMM(dst, left, b.matrix(i), nil, &kernel.GEMM{
			Rows: starts[:min(block, lines-first)], Cols: cols, Taps: oneTap, Depth: depth,
			AStep: a.strides[axes+1], BStep: b.lineStep(), CStep: out.lineStep(),
		})
	})
	return out
}

// attentionOperands are those of an Attention, with the kernel's settings for a whole head.
type attentionOperands struct {
	kernel.Attention
	q, k, v, mask *view
}

func (c *compiler) attentionOperands(n *graph.Node) *attentionOperands {
	axes := len(n.Shape) - 2
	q, k, v := c.matrices(c.view(n.In[0])), c.matrices(c.view(n.In[1])), c.matrices(c.view(n.In[2]))
	a := &attentionOperands{q: q, k: k, v: v}
	a.Attention = kernel.Attention{
		Queries: q.shape[axes], Keys: k.shape[axes], Depth: q.shape[axes+1], ValueDepth: v.shape[axes+1],
		Scale: float32(n.Attr.(float64)), QStep: q.lineStep(), KStep: k.lineStep(), VStep: v.lineStep(),
	}
	if n.Operand(3) != nil {
		a.mask = c.matrices(c.view(n.In[3]).broadcast(slices.Concat(n.Shape[:axes+1], []int{a.Keys})))
		a.MaskStep = a.mask.lineStep()
	}
	return a
}

// attention reads each head where it lies. It writes the heads of a query side by side, as the next layer wants them.
func (c *compiler) attention(n *graph.Node) *view {
	const block = 256 // queries in a unit of work
	if !hasFloats(n.In[1]) {
		return nil
	}
	a, out := c.attentionOperands(n), c.headsTogether(n.Shape)
	a.DstStep = out.lineStep()
	scratch, blocks := c.private(c.set.AttentionScratch(&a.Attention)), ceilDiv(a.Queries, block)
	perRow := graph.Size(n.Shape[:len(n.Shape)-2]) * blocks
	cost := min(block, a.Queries) * a.Keys * (a.Depth + a.ValueDepth)
	c.addUnits(func(rows int) int { return rows * perRow }, cost, func(worker, unit int) {
		head, first, p := unit/blocks, unit%blocks*block, a.Attention
		p.Queries = min(block, a.Queries-first)
		var masks []float32
		if a.mask != nil {
			masks = a.mask.matrix(head)[first*p.MaskStep:]
		}
		c.set.Attention(out.matrix(head)[first*p.DstStep:], a.q.matrix(head)[first*p.QStep:],
			a.k.matrix(head), a.v.matrix(head), masks, scratch[worker].data, &p)
	})
	return out
}

// headsTogether returns memory for a shape that ends in [heads, queries, depth], laid out as [queries, heads, depth].
func (c *compiler) headsTogether(shape []int) *view {
	perm := make([]int, len(shape))
	for axis := range perm {
		perm[axis] = axis
	}
	swapped := slices.Clone(shape)
	if heads := len(shape) - 3; heads >= 0 {
		slices.Reverse(perm[heads : heads+2])
		slices.Reverse(swapped[heads : heads+2])
	}
	return c.stored(denseLayout(graph.Size(shape))).denseView(swapped).transposed(perm)
}
