package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// attentionGrad makes the values of all three of an attention's AttentionGrads, when it meets the first.
func (c *compiler) attentionGrad(n *graph.Node) *view {
	if c.views[n] != nil {
		return c.views[n]
	}
	var grads [3]*view
	for _, other := range c.users[n.In[0]] {
		if other.Op == n.Op && other.Of == n.Of && c.views[other] == nil {
			c.views[other] = c.matricesFor(other)
			grads[other.Attr.(int)] = c.views[other]
		}
	}

	grad, a := c.matrices(c.view(n.In[0])), c.attentionOperands(n.Of)
	a.DstStep = grad.lineStep()
	scratch, heads := c.private(c.set.AttentionGradScratch(&a.Attention)), graph.Size(n.Shape[:len(n.Shape)-2])
	cost := a.Queries * a.Keys * (3*a.Depth + 2*a.ValueDepth)
	c.addUnits(func(rows int) int { return rows * heads }, cost, func(worker, head int) {
		p := kernel.AttentionGrad{
			Attention: a.Attention, Q: a.q.matrix(head), K: a.k.matrix(head), V: a.v.matrix(head),
			QGrad: grads[0].matrix(head), QGradStep: grads[0].lineStep(),
			KGrad: grads[1].matrix(head), KGradStep: grads[1].lineStep(),
			VGrad: grads[2].matrix(head), VGradStep: grads[2].lineStep(),
		}
		if a.mask != nil {
			p.Mask = a.mask.matrix(head)
		}
		c.set.AttentionGrad(grad.matrix(head), scratch[worker].data, &p)
	})
	return c.views[n]
}

// matricesFor returns memory for the heads of a node. If they are only to be joined to others, as the gradients of a
// packed q, k and v are, that is their place in the whole.
func (c *compiler) matricesFor(n *graph.Node) *view {
	place := c.placeInConcat(n)
	if place != nil && place.strides[len(n.Shape)-1] == 1 {
		return place
	}
	return c.headsTogether(n.Shape)
}

// placeInConcat returns where a Concat would copy the value of n, if nothing else reads that. Else it returns nil.
func (c *compiler) placeInConcat(n *graph.Node) *view {
	if len(c.users[n]) != 1 {
		return nil
	}
	user := c.users[n][0]
	if user.Op == graph.Concat {
		axis, first := user.Attr.(int), 0
		for _, in := range user.In[:slices.Index(user.In, n)] {
			first += in.Shape[axis]
		}
		return c.concatenated(user, len(user.Shape)-1).sliced(axis, first, n.Shape[axis], 1)
	}
	if user.Op != graph.Transpose && user.Op != graph.Reshape {
		return nil
	}
	switch place := c.placeInConcat(user); {
	case place == nil:
		return nil
	case user.Op == graph.Transpose:
		return place.transposed(graph.InversePermutation(user.Attr.([]int)))
	default:
		return place.reshaped(n.Shape)
	}
}
