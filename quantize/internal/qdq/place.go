package qdq

// This file decides which values are held in 8 bits.
//
// The input of each integer product is. In a network with layer norms that is all, since its residual stream has a few
// channels far larger than the rest. In any other, the sums, pools and gates between the products read 8 bits too.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A placement says which layers and values are quantized.
type placement struct {
	integer map[*graph.Node]bool
	// ranges has, for each value that is quantized, the one whose range it takes. That is most often itself.
	ranges map[*graph.Node]*graph.Node
	stream bool // whether what lies between the products reads 8 bits
}

// place returns the placement in which the layers for which integer is true are quantized.
func (q *Quantizer) place(integer func(layer int) bool) placement {
	p := placement{integer: map[*graph.Node]bool{}, ranges: map[*graph.Node]*graph.Node{}, stream: !q.normed}
	for i, n := range q.layers {
		p.integer[n] = integer(i)
		if integer(i) && isProduct(n) {
			p.ranges[n.In[0]] = n.In[0]
		}
	}
	if !p.stream {
		return p
	}

	for _, n := range slices.Backward(q.graph.Nodes) {
		switch {
		case n.Op == graph.MaxPool: // it can compare the bytes that all its readers want, at no cost in accuracy
			if len(q.users[n.In[0]]) == 1 && p.ranges[n] != nil && !slices.ContainsFunc(q.users[n], p.isFloat) {
				p.ranges[n.In[0]] = p.ranges[n]
			}
		case isPool(n) && p.follows(n.In[0], maxEpilogue):
			p.ranges[n.In[0]] = n.In[0]
		case n.Op == graph.Add && p.isConv(n.In[0]) && p.isConv(n.In[1]): // the first adds the other's result
			p.ranges[n.In[1]] = n.In[1]
		}
	}
	return p
}

// isFloat reports whether n is a layer that stays in float.
func (p placement) isFloat(n *graph.Node) bool {
	integer, isLayer := p.integer[n]
	return isLayer && !integer
}

func (p placement) isConv(n *graph.Node) bool { return n.Op == graph.Conv && p.integer[n] }

// maxEpilogue is the most steps from a convolution to its result: a sum, and an activation as exporters spell it.
const maxEpilogue = 5

// follows reports whether a few element-wise steps make n of the result of an integer convolution.
func (p placement) follows(n *graph.Node, steps int) bool {
	if p.isConv(n) {
		return true
	}
	earlier := func(in *graph.Node) bool { return p.follows(in, steps-1) }
	return steps > 0 && n.Op.Def().Elementwise && slices.ContainsFunc(n.In, earlier)
}

func isPool(n *graph.Node) bool {
	return n.Op == graph.MaxPool || n.Op == graph.AvgPool || n.Op == graph.AdaptiveAvgPool ||
		n.Op == graph.ReduceMean && len(n.In[0].Shape) == 4
}

// reads8 reports whether n reads one of its operands from 8 bits.
func (p placement) reads8(n *graph.Node, operand int) bool {
	x := n.In[operand]
	if p.ranges[x] == nil {
		return false
	}
	return p.integer[n] || p.stream && len(x.Shape) == 4 && (isPool(n) || n.Op == graph.Add || n.Op == graph.Mul)
}
