package graph

import (
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Layers in their usual forms have operations of their own for the backward pass. Other forms are spelled out.

func convGradient(b *Backward, n, grad *Node) {
	if !n.IsLayer() || !isImage(n) {
		b.through(grad, func() *Node { return b.spellConv(n) })
		return
	}
	b.productGradients(ConvWeightGrad, n, grad)
	b.back(n, ConvInputGrad, grad)
}

func linearGradient(b *Backward, n, grad *Node) {
	if !n.IsLayer() {
		b.through(grad, func() *Node { return b.plus(b.matMul(n.In[0], b.swapLast(n.In[1])), n.Operand(2)) })
		return
	}
	b.productGradients(LinearWeightGrad, n, grad)
	b.back(n, LinearInputGrad, grad)
}

// productGradients appends the gradients of a layer's bias, and by op, of its weight.
func (b *Backward) productGradients(op Op, layer, grad *Node) {
	t := b.trained(layer)
	together := layer.Op == Linear && t.Weight != nil // so that one pass over the gradient gives both
	if t.Bias != nil && !together {
		summed := grad
		// A max pool only moves gradients within a channel, so the fewer before it have the same sum.
		if grad.Op == MaxPoolGrad && layer.Op == Conv {
			summed = grad.In[0]
		}
		b.Append(Node{Op: BiasGrad, Attr: Trained{Bias: t.Bias}, Name: layer.Name, In: []*Node{summed}})
		t.Bias = nil
	}
	if t.Weight == nil {
		return
	}
	x := layer.In[0]
	if x.Op == BatchNorm && x.Fused.Addend == nil && b.needs(x) { // its own input is kept anyway
		x = b.Append(Node{Op: BatchNormAgain, Name: x.Name, In: x.In[:1], DType: x.DType, Shape: x.Shape, Of: x})
	}
	b.Append(Node{Op: op, Attr: t, Name: layer.Name, In: []*Node{grad, x}})
}

func batchNormGradient(b *Backward, n, grad *Node) {
	if !n.IsLayer() || n.Shape[0] != 1 {
		b.lacks(" unless it normalises the rows of the batch, by weights")
		return
	}
	x, addend := n.In[0], n.Fused.Addend
	in := []*Node{grad, x}
	if addend != nil && n.Fused.Activation != nil {
		in = append(in, n)
	}
	sums := b.Append(Node{Op: BatchNormSums, Attr: b.trained(n), Name: n.Name, In: in, DType: n.DType, Shape: n.Shape})
	b.back(n, BatchNormInputGrad, sums, x)
	if b.needs(addend) {
		b.flow(addend, sums)
	}
}

// IsUsualLayerNorm reports whether a LayerNorm's scale and shift are weights, in the shape of what it normalises.
func (n *Node) IsUsualLayerNorm() bool {
	span := n.Shape[n.Attr.(Norm).Axis:]
	return !slices.ContainsFunc(n.In[1:], func(w *Node) bool { return !w.Shared || !slices.Equal(w.Shape, span) })
}

func layerNormGradient(b *Backward, n, grad *Node) {
	if n.Shared || n.DType != tensor.F32 || !n.IsUsualLayerNorm() {
		b.through(grad, func() *Node { return b.spellLayerNorm(n) })
		return
	}
	in := []*Node{grad, n.In[0]}
	step := Node{Op: LayerNormGrad, Attr: b.trained(n), Name: n.Name, In: in, DType: n.DType, Shape: n.Shape, Of: n}
	inputGrad := b.Append(step)
	b.pass(n.In[0], func() *Node { return inputGrad })
}

func (b *Backward) spellLayerNorm(n *Node) *Node {
	norm := n.Attr.(Norm)
	axes := b.Ints(count(len(n.Shape))[norm.Axis:]...)
	centred := b.sub(n.In[0], b.Add(ReduceMean, true, n.In[0], axes))
	variance := b.Add(ReduceMean, true, b.mul(centred, centred), axes)
	normal := b.div(centred, b.Add(Sqrt, nil, b.plus(variance, b.number(n, norm.Eps))))
	return b.plus(b.mul(normal, n.In[1]), n.Operand(2))
}

func softmaxGradient(b *Backward, n, grad *Node) { b.back(n, SoftmaxGrad, grad, n) }

// dropoutGradient drops the same elements again. What is Shared has no rows to draw for, and nothing dropped.
func dropoutGradient(b *Backward, n, grad *Node) {
	if !n.Shared {
		grad = b.Add(Dropout, n.Attr, grad)
	}
	b.flow(n.In[0], grad)
}

// trained returns those of a layer's weight and bias that need a gradient.
func (b *Backward) trained(n *Node) Trained {
	if n.Op == Conv || n.Op == Linear {
		return Trained{b.paramFor(n.In[1], Matrix), b.paramFor(n.Operand(2), Vector)}
	}
	t := Trained{b.paramFor(n.In[1], Vector), b.paramFor(n.Operand(2), Vector)}
	if t.Bias != nil && t.Bias == t.Weight { // a node may write a parameter's gradient only once
		t.Bias = b.standInFor(n.In[2], Vector)
	}
	return t
}

// A standIn takes the gradient of a layer's weight that is not simply a parameter, such as the transpose of one.
type standIn struct {
	*Param
	weight *Node
}

// paramFor returns the parameter that takes the gradient of a layer's weight, or nil if that is of no use.
func (b *Backward) paramFor(weight *Node, role Role) *Param {
	if !b.needs(weight) {
		return nil
	}
	if p := weight.Param(); p != nil && p.Role == role {
		return p
	}
	return b.standInFor(weight, role)
}

func (b *Backward) standInFor(weight *Node, role Role) *Param {
	p := &Param{Name: weight.Name, Shape: weight.Shape, Role: role, StandIn: true}
	b.owed = append(b.owed, standIn{p, weight})
	return p
}

// payStandIns passes the gradient of each stand-in on to the weight that it stands for.
func (b *Backward) payStandIns() {
	for _, s := range b.owed {
		b.flow(s.weight, b.Append(Node{Op: StandInGrad, Attr: s.Param, Name: b.Name, DType: tensor.F32, Shape: s.Shape}))
	}
	b.owed = nil
}

func parameterGradient(b *Backward, n, grad *Node) {
	b.Append(Node{Op: ParamGrad, Attr: Trained{Weight: n.Param()}, Name: n.Name, In: []*Node{grad}})
}
