package graph

import "slices"

// Inference returns the program that computes g's output.
func (g *Graph) Inference() *Graph {
	p := g.reach(g.Output)
	for _, n := range p.Nodes {
		for i, in := range n.In {
			n.In[i] = undropped(in)
		}
		n.Fixed = true
	}
	p = p.reach(undropped(p.Output))
	p.cropConvs()
	return p.fuse(true)
}

func undropped(n *Node) *Node {
	for n.Op == Dropout {
		n = n.In[0]
	}
	return n
}

// Training returns the program that computes a loss of g's output, and the gradient of each parameter that is not frozen.
func (g *Graph) Training(loss Op, smoothing float64, frozen map[*Param]bool) *Graph {
	scores := g.Output
	for loss == CrossEntropy && scores.Op == LogSoftmax { // the loss would only take it again
		scores = scores.In[0]
	}
	p := g.reach(scores)
	for _, n := range p.Nodes {
		n.Fixed = n.Norm != nil && frozen[n.Norm.Mean]
	}
	p.cropConvs()
	p = p.fuse(false)
	last := p.Output
	if len(last.Shape) > 1 {
		last = p.Append(Node{Op: Reshape, Name: "loss", In: []*Node{last}, Shape: []int{Size(last.Shape)}})
	}
	p.Append(Node{Op: loss, Name: "loss", In: []*Node{last}, Shape: last.Shape, Amount: smoothing})
	p.Output = nil
	p.differentiate(frozen)
	return p
}

// cropConvs spares a convolution the lines and columns that the pool after it would drop.
func (g *Graph) cropConvs() {
	users := g.Users()
	for _, n := range g.Nodes {
		if n.Op == Conv && len(users[n]) == 1 && users[n][0].Op == MaxPool && users[n][0].Window.Padding == 0 {
			pool := users[n][0]
			read := func(axis int) int { return (pool.Shape[axis]-1)*pool.Window.Stride + pool.Window.Size }
			n.Shape = []int{n.Shape[0], read(1), read(2)}
		}
	}
}

// Narrow reports whether a convolution has so few channels that executors treat it apart, and nothing is fused into it.
func (n *Node) Narrow() bool { return n.Shape[0] < 8 }

// fuse merges a sum and a ReLU into the batch norm before them, and for inference all three into a convolution.
// Each merger saves a pass over memory.
func (g *Graph) fuse(inference bool) *Graph {
	users, updates := g.Users(), map[*Param]int{}
	for _, n := range g.Nodes {
		if n.Op == BatchNorm && !n.Fixed {
			updates[n.Norm.Mean]++
		}
	}
	// A merger delays a node, so it could reorder the updates of a batch norm that is used twice.
	open := func(n *Node) bool {
		return len(users[n]) == 1 && !n.ReLU && (n.Op == BatchNorm && updates[n.Norm.Mean] < 2 || inference && n.Op == Conv && !n.Narrow())
	}
	for _, n := range g.Nodes {
		if len(n.In) == 0 {
			continue
		}
		x := *n.In[0]
		switch {
		case n.Op == BatchNorm && x.Op == Conv && open(n.In[0]) && x.Norm == nil && !x.Adds:
			x.Norm = n.Norm
		case n.Op == ReLU && open(n.In[0]):
			x.ReLU = true
		case n.Op == Add:
			i := slices.IndexFunc(n.In, func(in *Node) bool { return open(in) && !in.Adds })
			if i < 0 {
				continue
			}
			x = *n.In[i]
			x.In, x.Adds = []*Node{x.In[0], n.In[1-i]}, true
		default:
			continue
		}
		*n = x
	}
	return g.reach(g.Output)
}
