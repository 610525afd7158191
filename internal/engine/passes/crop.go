package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// cropConvs spares a convolution the last lines and columns, if the max pool after it would drop them.
// Its Shape is then smaller than its Window gives.
func cropConvs(g *graph.Graph) {
	users := g.Users()
	for _, n := range g.Nodes {
		if n.Op != graph.Conv || !n.IsLayer() || len(n.Shape) != 4 || len(users[n]) != 1 || g.IsOutput(n) {
			continue
		}
		pool := users[n][0]
		if pool.Op != graph.MaxPool {
			continue
		}
		w := pool.Attr.(graph.Window)
		if w.Ceil || slices.Max(w.Dilation) > 1 || slices.Max(slices.Concat(w.Before, w.After)) > 0 {
			continue
		}
		read := func(axis int) int { return (pool.Shape[2+axis]-1)*w.Stride[axis] + w.Size[axis] }
		n.Shape = []int{n.Shape[0], n.Shape[1], read(0), read(1)}
	}
}
