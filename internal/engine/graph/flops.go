package graph

// Flops counts a multiplication and an addition for each term of each sum in a product. Other nodes have none.
func (n *Node) Flops() int {
	last := func(n *Node) int { return Size(n.Shape[len(n.Shape)-1:]) }
	switch n.Op {
	case Conv, Linear:
		return 2 * Size(n.Shape) * Size(n.In[1].Shape[1:])
	case ConvTranspose:
		return 2 * Size(n.In[0].Shape) * Size(n.In[1].Shape[1:])
	case MatMul:
		return 2 * Size(n.Shape) * last(n.In[0])
	case Attention:
		keys := n.In[1].Shape[len(n.Shape)-2]
		return 2 * keys * (Size(n.In[0].Shape) + Size(n.Shape))
	}
	return 0
}
