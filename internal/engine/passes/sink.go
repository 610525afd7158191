package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// sinkTransposes moves a Transpose of a Linear's result past the sums and products that follow it, so that those can
// be fused into the Linear. Their other operands are transposed the opposite way, which costs an executor nothing.
func sinkTransposes(g *graph.Graph) (*graph.Graph, error) {
	users := g.Users()
	sunk := map[*graph.Node]bool{} // the results of earlier moves, before their Transpose
	return g.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		if n.Op != graph.Add && n.Op != graph.Mul {
			return nil
		}
		for i, t := range n.In {
			alone := len(users[original.In[i]]) == 1 && !g.IsOutput(original.In[i])
			if t.Op != graph.Transpose || !alone || !slices.Equal(t.Shape, n.Shape) {
				continue
			}
			if t.In[0].Op != graph.Linear && !sunk[t.In[0]] {
				continue
			}
			perm, other := t.Attr.([]int), n.In[1-i]
			if missing := len(perm) - len(other.Shape); missing > 0 {
				shape := slices.Concat(slices.Repeat([]int{1}, missing), other.Shape)
				other = b.Add(graph.Reshape, true, other, b.Ints(shape...))
			}
			result := b.Add(n.Op, nil, t.In[0], b.Add(graph.Transpose, graph.InversePermutation(perm), other))
			sunk[result] = true
			return b.Add(graph.Transpose, perm, result)
		}
		return nil
	})
}
