package graph

import "slices"

// Inference returns the program that computes g's output.
func (g *Graph) Inference() *Graph {
	p := g.reach(g.Output)
	p.cropConvs()
	return p
}

// Training returns the program that computes the cross-entropy of g's output, and the gradient of each parameter.
func (g *Graph) Training() *Graph {
	scores := g.Output
	for scores.Op == LogSoftmax { // the loss would only take it again
		scores = scores.In[0]
	}
	p := g.reach(scores)
	p.cropConvs()
	loss := p.Append(Node{Op: CrossEntropy, In: []*Node{p.Output}, Shape: scores.Shape})
	p.Output = nil
	p.differentiate(loss)
	return p
}

// cropConvs spares a convolution the lines and columns that the pool after it would drop.
func (g *Graph) cropConvs() {
	users := g.Users()
	for _, n := range g.Nodes {
		if n.Op == Conv && len(users[n]) == 1 && users[n][0].Op == MaxPool {
			pool := users[n][0]
			read := func(axis int) int { return (pool.Shape[axis]-1)*pool.Window.Stride + pool.Window.Size }
			n.Shape = []int{n.Shape[0], read(1), read(2)}
		}
	}
}

// differentiate appends the backward pass. Parameters finish in the reverse of the order of their first use.
func (g *Graph) differentiate(loss *Node) {
	learns := map[*Node]bool{} // whether a parameter lies upstream, so that a gradient is of use
	for _, n := range g.Nodes {
		learns[n] = n.Weight != nil || slices.ContainsFunc(n.In, func(in *Node) bool { return learns[in] })
	}
	grads := map[*Node]*Node{}
	flow := func(to, grad *Node) {
		if earlier := grads[to]; earlier != nil {
			grad = g.Append(Node{Op: Add, In: []*Node{earlier, grad}, Shape: to.Shape})
		}
		grads[to] = grad
	}

	for _, n := range slices.Backward(g.Nodes) {
		if !learns[n] {
			continue
		}
		grad, x := grads[n], n.In[0]
		back := func(op Op, in ...*Node) {
			if learns[x] {
				flow(x, g.Append(Node{Op: op, In: in, Shape: x.Shape, Window: n.Window, Weight: n.Weight}))
			}
		}
		switch n.Op {
		case CrossEntropy:
			back(CrossEntropyGrad, loss)
		case Conv:
			g.paramGrads(ConvWeightGrad, n, grad)
			back(ConvInputGrad, grad)
		case Linear:
			g.paramGrads(LinearWeightGrad, n, grad)
			back(LinearInputGrad, grad)
		case MaxPool:
			back(MaxPoolGrad, grad, n)
		case ReLU:
			back(ReLUGrad, grad, n)
		case LogSoftmax:
			back(LogSoftmaxGrad, grad, n)
		case Reshape:
			back(Reshape, grad)
		case Add:
			for _, in := range n.In {
				flow(in, grad)
			}
		default:
			panic("graph: an operation has no gradient")
		}
	}
}

func (g *Graph) paramGrads(op Op, layer, grad *Node) {
	if layer.Bias != nil {
		summed := grad
		if grad.Op == MaxPoolGrad { // it only moves gradients within a channel, so the fewer before it have the same sum
			summed = grad.In[0]
		}
		g.Append(Node{Op: BiasGrad, In: []*Node{summed}, Bias: layer.Bias})
	}
	g.Append(Node{Op: op, In: []*Node{grad, layer.In[0]}, Window: layer.Window, Weight: layer.Weight})
}
