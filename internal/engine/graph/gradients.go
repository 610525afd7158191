package graph

import "slices"

// gradients has the Gradient of each entry of the table that training can pass through.
var gradients = map[Op]func(b *Backward, n, grad *Node){
	Conv: convGradient, Linear: linearGradient, BatchNorm: batchNormGradient, LayerNorm: layerNormGradient,
	MaxPool: maxPoolGradient, AvgPool: avgPoolGradient, AdaptiveAvgPool: avgPoolGradient,
	ReLU: reluGradient, Softmax: softmaxGradient, LogSoftmax: softmaxGradient, Dropout: dropoutGradient,
	GELU: activationGradient, SiLU: activationGradient, Sigmoid: activationGradient, Tanh: activationGradient,
	Add: addGradient, Mul: mulGradient, Reshape: reshapeGradient, Transpose: transposeGradient, Concat: concatGradient,
}

func convGradient(b *Backward, n, grad *Node) {
	b.productGradients(ConvWeightGrad, n, grad)
	b.back(n, ConvInputGrad, grad)
}

func linearGradient(b *Backward, n, grad *Node) {
	b.productGradients(LinearWeightGrad, n, grad)
	b.back(n, LinearInputGrad, grad)
}

// productGradients appends the gradients of a layer's bias, and by op, of its weight.
func (b *Backward) productGradients(op Op, layer, grad *Node) {
	t := b.trained(layer)
	if t.Bias != nil {
		summed := grad
		// A max pool only moves gradients within a channel, so the fewer before it have the same sum.
		if grad.Op == MaxPoolGrad && layer.Op == Conv {
			summed = grad.In[0]
		}
		b.Append(Node{Op: BiasGrad, Attr: Trained{Bias: t.Bias}, Name: layer.Name, In: []*Node{summed}})
	}
	if t.Weight == nil {
		return
	}
	x := layer.In[0]
	if x.Op == BatchNorm && x.Fused.Addend == nil && b.needs(x) { // its own input is kept anyway
		x = b.Append(Node{Op: BatchNormAgain, Name: x.Name, In: x.In[:1], DType: x.DType, Shape: x.Shape, Of: x})
	}
	b.Append(Node{Op: op, Attr: Trained{Weight: t.Weight}, Name: layer.Name, In: []*Node{grad, x}})
}

func batchNormGradient(b *Backward, n, grad *Node) {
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

func layerNormGradient(b *Backward, n, grad *Node) {
	if t := b.trained(n); t != (Trained{}) {
		b.Append(Node{Op: LayerNormWeightGrad, Attr: t, Name: n.Name, In: []*Node{grad, n.In[0]}})
	}
	b.back(n, LayerNormInputGrad, grad, n.In[0])
}

func maxPoolGradient(b *Backward, n, grad *Node) { b.back(n, MaxPoolGrad, grad, n) }

func avgPoolGradient(b *Backward, n, grad *Node) { b.back(n, AvgPoolGrad, grad) }

func reluGradient(b *Backward, n, grad *Node) { b.back(n, ReLUGrad, grad, n) }

func activationGradient(b *Backward, n, grad *Node) { b.back(n, ActivationGrad, grad, n.In[0]) }

func softmaxGradient(b *Backward, n, grad *Node) { b.back(n, SoftmaxGrad, grad, n) }

// dropoutGradient drops the same elements again.
func dropoutGradient(b *Backward, n, grad *Node) { b.flow(n.In[0], b.Add(Dropout, n.Attr, grad)) }

func reshapeGradient(b *Backward, n, grad *Node) {
	b.flow(n.In[0], b.Add(Reshape, true, grad, b.Ints(n.In[0].Shape...)))
}

func transposeGradient(b *Backward, n, grad *Node) {
	b.flow(n.In[0], b.Add(Transpose, InversePermutation(n.Attr.([]int)), grad))
}

// InversePermutation returns the Attr of the Transpose that undoes one by perm.
func InversePermutation(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, axis := range perm {
		inverse[axis] = i
	}
	return inverse
}

func addGradient(b *Backward, n, grad *Node) {
	for _, in := range n.In {
		if b.needs(in) {
			b.flow(in, b.sumTo(in.Shape, grad))
		}
	}
}

func mulGradient(b *Backward, n, grad *Node) {
	for i, in := range n.In {
		if b.needs(in) {
			b.flow(in, b.sumTo(in.Shape, b.Add(Mul, nil, grad, n.In[1-i])))
		}
	}
}

// sumTo sums a gradient over the axes along which an operand of some shape was broadcast.
func (b *Backward) sumTo(shape []int, grad *Node) *Node {
	if slices.Equal(shape, grad.Shape) || b.Err != nil {
		return grad
	}
	var axes []int
	added := len(grad.Shape) - len(shape)
	for axis, size := range grad.Shape {
		if size > 1 && (axis < added || shape[axis-added] == 1) {
			axes = append(axes, axis)
		}
	}
	sum := b.Add(ReduceSum, true, grad, b.Ints(axes...))
	if added == 0 {
		return sum
	}
	return b.Add(Reshape, true, sum, b.Ints(shape...))
}

func concatGradient(b *Backward, n, grad *Node) {
	axis, first := n.Attr.(int), 0
	for _, in := range n.In {
		end := first + in.Shape[axis]
		if b.needs(in) {
			b.flow(in, b.Add(Slice, nil, grad, b.Ints(first), b.Ints(end), b.Ints(axis), b.Ints(1)))
		}
		first = end
	}
}
