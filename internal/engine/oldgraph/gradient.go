package graph

import "slices"

// A backward pass is being appended to a graph.
type backward struct {
	*Graph
	frozen map[*Param]bool
	learns map[*Node]bool // whether a parameter that is not frozen lies upstream, so that a gradient is of use
	grads  map[*Node]*Node
}

// differentiate appends the backward pass of the last node, a loss.
// Parameters finish in the reverse of the order of their first use.
func (g *Graph) differentiate(frozen map[*Param]bool) {
	b := backward{g, frozen, map[*Node]bool{}, map[*Node]*Node{}}
	for _, n := range g.Nodes {
		weight, bias := b.trained(n)
		b.learns[n] = weight != nil || bias != nil || slices.ContainsFunc(n.In, func(in *Node) bool { return b.learns[in] })
	}
	last := len(g.Nodes) - 1
	b.grads[g.Nodes[last].In[0]] = g.Nodes[last]
	for _, n := range slices.Backward(g.Nodes[:last]) {
		if b.learns[n] {
			b.node(n, b.grads[n])
		}
	}
}

// trained returns those of a node's parameters that need a gradient.
func (b backward) trained(n *Node) (weight, bias *Param) {
	if weight, bias = n.Weight, n.Bias; n.Op == BatchNorm {
		weight, bias = n.Norm.Scale, n.Norm.Shift
	}
	if b.frozen[weight] {
		weight = nil
	}
	if b.frozen[bias] {
		bias = nil
	}
	return weight, bias
}

// flow adds to the gradient of a node.
func (b backward) flow(to, grad *Node) {
	switch earlier := b.grads[to]; {
	case earlier == nil:
	case grad.Op == ConvInputGrad && grad.Of.In[0] == to && !grad.Of.Narrow():
		grad.In, grad.Adds = append(grad.In, earlier), true
	default:
		grad = b.Append(Node{Op: Add, Name: grad.Name, In: []*Node{earlier, grad}, Shape: to.Shape, Of: to})
	}
	b.grads[to] = grad
}

func (b backward) node(n, grad *Node) {
	x := n.In[0]
	// back passes a gradient to one of n's inputs.
	back := func(to *Node, op Op, in ...*Node) *Node {
		if !b.learns[to] {
			return &Node{}
		}
		step := b.Append(Node{Op: op, Name: n.Name, In: in, Shape: to.Shape, Window: n.Window, Amount: n.Amount, Span: n.Span, Of: n})
		b.flow(to, step)
		return step
	}
	switch n.Op {
	case Conv:
		b.productGrads(ConvWeightGrad, n, grad)
		back(x, ConvInputGrad, grad)
	case Linear:
		b.productGrads(LinearWeightGrad, n, grad)
		back(x, LinearInputGrad, grad)
	case BatchNorm:
		sums := b.Append(Node{Op: BatchNormSums, Name: n.Name, In: []*Node{grad, x}, Shape: n.Shape, Of: n})
		if sums.Weight, sums.Bias = b.trained(n); n.Adds && n.ReLU {
			sums.In = append(sums.In, n)
		}
		back(x, BatchNormInputGrad, sums, x)
		if n.Adds && b.learns[n.In[1]] {
			b.flow(n.In[1], sums)
		}
	case LayerNorm:
		if weight, bias := b.trained(n); weight != nil || bias != nil {
			b.Append(Node{Op: LayerNormWeightGrad, Name: n.Name, In: []*Node{grad, x}, Weight: weight, Bias: bias, Of: n})
		}
		back(x, LayerNormInputGrad, grad, x)
	case MaxPool:
		back(x, MaxPoolGrad, grad, n)
	case AvgPool:
		back(x, AvgPoolGrad, grad)
	case Broadcast:
		back(x, BroadcastGrad, grad)
	case ReLU:
		back(x, ReLUGrad, grad, n)
	case GELU, SiLU, Sigmoid, Tanh:
		back(x, ActivationGrad, grad, x)
	case Softmax, LogSoftmax:
		back(x, SoftmaxGrad, grad, n)
	case Reshape, Dropout:
		back(x, n.Op, grad)
	case Add:
		for _, in := range n.In {
			if b.learns[in] {
				b.flow(in, grad)
			}
		}
	case Mul:
		back(x, Mul, grad, n.In[1])
		back(n.In[1], Mul, grad, x)
	case Concat:
		first := 0
		for _, in := range n.In {
			back(in, Slice, grad).Span, first = first, first+in.Shape[0]
		}
	default:
		panic("graph: an operation has no gradient")
	}
}

func (b backward) productGrads(op Op, layer, grad *Node) {
	weight, bias := b.trained(layer)
	if bias != nil {
		summed := grad
		if grad.Op == MaxPoolGrad { // it only moves gradients within a channel, so the fewer before it have the same sum
			summed = grad.In[0]
		}
		b.Append(Node{Op: BiasGrad, Name: layer.Name, In: []*Node{summed}, Bias: bias, Of: layer})
	}
	if weight == nil {
		return
	}
	x := layer.In[0]
	if x.Op == BatchNorm && !x.Adds && b.learns[x] { // its own input is kept anyway
		x = b.Append(Node{Op: BatchNormAgain, Name: x.Name, In: x.In, Shape: x.Shape, Of: x})
	}
	b.Append(Node{Op: op, Name: layer.Name, In: []*Node{grad, x}, Window: layer.Window, Weight: weight, Of: layer})
}
