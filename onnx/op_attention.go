package onnx

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	register(map[string]operator{
		"Attention":       attention,
		"RotaryEmbedding": rotaryEmbedding,
	})
}

// splitHeads returns x with the axes batch, head, token and feature. One of three axes has its heads within the last.
func splitHeads(c *call, x *graph.Node, heads int) *graph.Node {
	if len(x.Shape) == 4 {
		return x
	}
	if len(x.Shape) != 3 || heads < 1 {
		c.fail("expected four axes, or three and a number of heads, found the shape %v and %d heads", x.Shape, heads)
	}
	width := c.div(c.size(x, 2), c.vector(heads))
	return c.transpose(c.reshape(x, c.sizes(x, 0, 2), c.vector(heads), width), 0, 2, 1, 3)
}

// joinHeads undoes splitHeads, if that changed the first input.
func joinHeads(c *call, x *graph.Node) *graph.Node {
	if len(c.in(0).Shape) == 4 {
		return x
	}
	x = c.transpose(x, 0, 2, 1, 3)
	return c.reshape(x, c.sizes(x, 0, 2), c.count(x, 2, 4))
}

func attention(c *call) *graph.Node {
	c.ignore("softmax_precision") // it is never less than the inputs'
	heads := c.int("kv_num_heads", 0)
	q := splitHeads(c, c.in(0), c.int("q_num_heads", 0))
	k, v := splitHeads(c, c.in(1), heads), splitHeads(c, c.in(2), heads)
	fresh := c.size(k, 2)
	if c.optional(4) != nil {
		k, v = c.op(graph.Concat, 2, c.in(4), k), c.op(graph.Concat, 2, c.in(5), v)
	}
	c.results[1], c.results[2] = k, v
	mask := attentionMask(c, q, c.size(k, 2), fresh)
	k, v = shareHeads(c, k, q), shareHeads(c, v, q)

	scale := 1.0
	switch {
	case c.has("scale"):
		scale = c.float("scale", 0)
	case q.Shape[3] != graph.Unknown:
		scale = 1 / math.Sqrt(float64(q.Shape[3]))
	default:
		q = c.div(q, c.apply(graph.Sqrt, c.cast(c.size(q, 3), q.DType)))
	}
	limit, stage := c.float("softcap", 0), c.int("qk_matmul_output_mode", 0)
	if limit == 0 && !c.wants(3) {
		return joinHeads(c, c.op(graph.Attention, scale, q, k, v, mask))
	}
	if limit < 0 || stage < 0 || stage > 3 {
		c.fail("softcap is %v and qk_matmul_output_mode %d: expected at least 0, and 0 to 3", limit, stage)
	}
	scores := c.times(c.apply(graph.MatMul, q, c.transpose(k, 0, 1, 3, 2)), scale)
	masked := scores
	if mask != nil {
		masked = c.add(scores, mask)
	}
	capped := masked
	if limit > 0 {
		capped = c.times(c.apply(graph.Tanh, c.with(graph.Div, masked, limit)), limit)
	}
	if limit > 0 && mask != nil { // capping after the mask, as the standard's reference does, would undo it
		c.fail("a softcap together with a mask is not supported")
	}
	weights := c.op(graph.Softmax, -1, capped)
	c.results[3] = []*graph.Node{scores, masked, capped, weights}[stage]
	return joinHeads(c, c.apply(graph.MatMul, weights, v))
}

// shareHeads repeats each head of x, so that there are as many as q has.
func shareHeads(c *call, x, q *graph.Node) *graph.Node {
	if x.Shape[1] == q.Shape[1] && x.Shape[1] != graph.Unknown {
		return x
	}
	repeats := c.op(graph.Concat, 0, c.div(c.size(q, 1), c.size(x, 1)), c.vector(1, 1))
	return c.reshape(c.apply(graph.Expand, c.unsqueeze(x, 2), repeats), c.size(x, 0), c.size(q, 1), c.sizes(x, 2, 4))
}

// attentionMask returns what is added to the scores, or nil. Of so many keys, the last fresh ones are not of the past.
func attentionMask(c *call, q, keys, fresh *graph.Node) *graph.Node {
	never := c.like(q, math.Inf(-1))
	mask := c.optional(3)
	if mask != nil {
		if mask.DType == tensor.Bool {
			mask = c.where(mask, c.like(q, 0), never)
		}
		mask = c.cast(mask, q.DType)
		last := c.rank(mask, 1) - 1
		if c.scope.opset >= 24 { // it may leave out the last keys
			pads := c.op(graph.Concat, 0, c.vector(0), c.sub(keys, c.size(mask, last)))
			mask = c.op(graph.Pad, "constant", mask, pads, never, c.vector(last))
		}
	}
	allow := func(condition *graph.Node) {
		if mask == nil {
			mask = c.like(q, 0)
		}
		mask = c.where(condition, mask, never)
	}
	causal := c.bool("is_causal", false)
	if causal {
		allow(c.apply(graph.LessEqual, c.diagonals(c.size(q, 2), keys), c.sub(keys, fresh)))
	}
	if c.optional(6) != nil {
		allow(c.apply(graph.Less, c.iota(keys), c.unsqueeze(c.index(6), 1, 2, 3)))
	}
	return mask
}

// rotaryEmbedding turns pairs of each head's first features by angles that depend on the token's position.
func rotaryEmbedding(c *call) *graph.Node {
	x := splitHeads(c, c.in(0), c.int("num_heads", 0))
	cos, sin := c.in(1), c.in(2)
	if c.optional(3) != nil {
		cos, sin = c.op(graph.Gather, 0, cos, c.index(3)), c.op(graph.Gather, 0, sin, c.index(3))
	}
	if len(cos.Shape) != 3 || len(sin.Shape) != 3 {
		c.fail("expected angles for each row and token, found the shapes %v and %v", cos.Shape, sin.Shape)
	}
	width := c.size(x, 3)
	if n := c.int("rotary_embedding_dim", 0); n > 0 {
		width = c.vector(n)
	}
	half := c.with(graph.Div, width, 2)
	cos, sin = c.unsqueeze(c.slice(cos, 2, c.vector(0), half), 1), c.unsqueeze(c.slice(sin, 2, c.vector(0), half), 1)

	// A pair is two neighbours, or a feature of each half.
	a, b, pairAxis := c.slice(x, 3, c.vector(0), half), c.slice(x, 3, half, width), 3
	if c.bool("interleaved", false) {
		everyOther := func(first int) *graph.Node {
			return c.apply(graph.Slice, x, c.vector(first), width, c.vector(3), c.vector(2))
		}
		a, b, pairAxis = everyOther(0), everyOther(1), 4
	}
	a, b = c.sub(c.mul(a, cos), c.mul(b, sin)), c.add(c.mul(a, sin), c.mul(b, cos))
	pairs := c.op(graph.Concat, pairAxis, c.unsqueeze(a, pairAxis), c.unsqueeze(b, pairAxis))
	turned := c.reshape(pairs, c.sizes(x, 0, 3), width)
	return joinHeads(c, c.op(graph.Concat, 3, turned, c.slice(x, 3, width, c.size(x, 3))))
}
