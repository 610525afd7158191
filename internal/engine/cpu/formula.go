package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// In training, a value that is a cheap function of others, pixel by pixel, need not be stored. Each step that reads it
// computes it again, within the cache. So of a convolution, a batch norm and an activation only the first reaches
// memory, and the same holds for their gradients. A step that cannot do so gets a copy, which lasts for its stage.

// A formula writes some pixels of a value to dst, which may be the memory of those pixels in an operand.
// It may use room for its operands.
type formula func(dst, room []float32, lo, hi int)

// turn is the most elements that go through a formula at once. A few turns stay in the first-level cache.
const turn = 2 << 10

// longestFormula bounds the operations that are repeated for each reader of a value.
const longestFormula = 8

// A source is a stored operand of a formula.
type source struct {
	node *graph.Node
	*value
}

// at returns at most a turn of pixels, which it computes at the start of room unless they are stored.
func (v *value) at(room []float32, lo, hi int) []float32 {
	if v.formula == nil {
		return v.pixelRange(lo, hi)
	}
	dst := room[:(hi-lo)*v.pitch]
	v.formula(dst, room, lo, hi)
	return dst
}

// beside is at for a second operand.
func (v *value) beside(room []float32, lo, hi int) []float32 {
	return v.at(room[min(turn, len(room)):], lo, hi)
}

// turns cuts a range of pixels into turns.
func (l layout) turns(lo, hi int, visit func(lo, hi int)) {
	for pixels := max(1, turn/l.pitch); lo < hi; lo += pixels {
		visit(lo, min(lo+pixels, hi))
	}
}

// fill computes any number of pixels of a value that has a formula.
func (v *value) fill(dst, room []float32, first, end int) {
	v.turns(first, end, func(lo, hi int) { v.formula(dst[(lo-first)*v.pitch:(hi-first)*v.pitch], room, lo, hi) })
}

// lazily is laid, for a step that can read a formula.
func (c *compiler) lazily(n *graph.Node, axis int) *value {
	if x := c.views[n]; x != nil && x.of.formula != nil && x.liesAs(c.layoutOf(n.Shape, axis), axis) {
		c.keep(x.of)
		return x.of
	}
	return c.laid(n, axis)
}

func (x *view) liesAs(l layout, axis int) bool { return x.of.layout == l && x.as(l, axis) != nil }

// operand is lazily, for a formula.
func (c *compiler) operand(n *graph.Node, axis int) source { return source{n, c.lazily(n, axis)} }

// computed returns the value that a formula gives a node from some operands. If it stores that, it prefers the memory
// of the first operand that nothing else will read. The cost is that of one element.
func (c *compiler) computed(n *graph.Node, l layout, cost int, f formula, operands ...source) *value {
	v := &value{layout: l, formula: f, cost: cost}
	for _, x := range operands {
		v.buffers, v.cost = append(v.buffers, x.buffers...), v.cost+x.cost
		if x.formula != nil {
			v.sources = append(v.sources, x.sources...)
		} else if x.layout == l {
			v.sources = append(v.sources, x)
		}
	}
	if c.lazy[n] && l.pitch <= turn {
		return v
	}
	return c.store(c.over(n, nil, v), v)
}

// store appends a step that computes a formula's value into out.
func (c *compiler) store(out, v *value) *value {
	if c.rooms == nil { // no operand has a formula
		c.addElementwise(v.layout, v.cost, func(lo, hi int) { v.formula(out.pixelRange(lo, hi), nil, lo, hi) })
		return out
	}
	fill := func(worker, lo, hi int) { v.fill(out.pixelRange(lo, hi), c.rooms[worker], lo, hi) }
	if p := c.passBefore(out, v); p != nil {
		p.out = out
		c.join(p, v.cost*v.size(), func(worker int, b band) {
			lo, hi := b.pixels(v.layout)
			fill(worker, lo, hi)
		})
		return out
	}
	if !c.follow(out, v, fill) {
		c.add(step{size: func(rows int) (int, int) { return v.points(rows), v.cost * v.pitch }, run: fill})
	}
	return out
}

// sumImages appends the steps that sum each image of x, which has a formula, and scale the sums.
func (c *compiler) sumImages(out, x *value, scale []float32) {
	if x.levels != nil && x.levels.gate == nil {
		c.sumLevels(out, x.levels, scale[0])
		return
	}
	p, bands := c.passBefore(nil, x), 1
	if p != nil {
		bands = p.bands
	}
	parts := c.buffer(x.count(c.MaxRows) * bands * x.pitch)
	sumBand := func(worker int, b band) {
		sums := parts.data[(b.image*bands+b.index)*x.pitch:][:x.pitch]
		clear(sums)
		first, end := b.pixels(x.layout)
		x.turns(first, end, func(lo, hi int) { c.set.AddLines(sums, x.at(c.rooms[worker], lo, hi), hi-lo, x.pitch) })
	}
	if p != nil {
		c.join(p, (x.cost+moveCost)*x.size(), sumBand)
	} else {
		c.addBlocks(x.layout, (x.cost+moveCost)*x.size(), func(worker, image int) {
			sumBand(worker, band{image: image, count: 1})
		})
	}
	c.addBlocks(x.layout, moveCost*bands*x.pitch, func(_, image int) {
		scaledSum(c.set, out.pixelRange(image, image+1), parts.data[image*bands*x.pitch:], scale, bands, x.pitch, false)
	})
}

// chooseLazy returns the nodes of a quantized program, or one for training, whose values are not stored.
func (c *compiler) chooseLazy() map[*graph.Node]bool {
	lazy := map[*graph.Node]bool{}
	length, sources := map[*graph.Node]int{}, map[*graph.Node]int{}
	for _, n := range c.program.Nodes {
		if c.narrow || len(n.Shape) < 3 || !hasFormula(n) {
			continue
		}
		length[n] = 1
		for _, in := range n.In {
			if lazy[in] {
				length[n], sources[n] = length[n]+length[in], sources[n]+sources[in]
			} else if slices.Equal(in.Shape, n.Shape) && !repeats(in) {
				sources[n]++
			}
		}
		users := c.users[n]
		cannotRead := func(user *graph.Node) bool { return !c.readsFormula(user, n) }
		// Two readers of two sources would move more memory than storing does, but a layer's gradients share a pass.
		cheap := sources[n] <= 1 || len(users) == 1 || len(users) == 2 && sharePass(users[0], users[1])
		lazy[n] = cheap && length[n] <= longestFormula && !slices.ContainsFunc(users, cannotRead)
	}
	return lazy
}

// repeats reports whether a node's value is a view that repeats fewer elements.
func repeats(n *graph.Node) bool {
	return n.Op == graph.Expand || n.Op == graph.AvgPoolGrad && isGlobalPool(n.Of)
}

func hasFormula(n *graph.Node) bool {
	if n.Shared || n.Summed || !hasFloats(n) {
		return false
	}
	_, isFunction := functions[n.Op]
	_, isOperator := operators[n.Op]
	switch n.Op {
	case graph.BatchNorm:
		return n.Fused.Addend == nil
	case graph.LayerNorm:
		return n.IsUsualLayerNorm() && n.Attr.(graph.Norm).Axis == len(n.Shape)-1
	case graph.BatchNormAgain, graph.BatchNormInputGrad, graph.ReLUGrad, graph.ActivationGrad:
		return true
	case graph.Dequantize:
		_, ok := quantizationOf(n)
		return ok
	}
	return isFunction || isOperator
}

// readsFormula reports whether a user of x loses nothing if that is not stored.
func (c *compiler) readsFormula(user, x *graph.Node) bool {
	switch user.Op {
	case graph.Conv:
		return c.isBanded(user)
	case graph.ConvWeightGrad: // a copy of the layer's input, for a moment, is better than keeping it
		return c.isBanded(user.Of) || x == user.In[1]
	case graph.ConvInputGrad:
		return c.isBanded(user.Of) && x != user.Fused.Addend
	case graph.Linear:
		return c.isDense(user)
	case graph.LinearWeightGrad:
		return c.isDense(user.Of) && x == user.In[1]
	case graph.Quantize:
		_, ok := quantizationOf(user)
		return ok
	case graph.BatchNormSums:
		return x == user.In[0]
	case graph.BatchNorm, graph.BatchNormAgain, graph.BatchNormInputGrad, graph.LayerNorm:
		return false
	case graph.AvgPool, graph.AdaptiveAvgPool:
		return isGlobalPool(user)
	case graph.ReduceSum, graph.ReduceMean:
		return graph.Size(user.Shape) == x.Shape[1] || graph.Size(user.Shape) == x.Shape[len(x.Shape)-1]
	}
	return hasFormula(user) && slices.Equal(user.Shape, x.Shape)
}
