package nn

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
)

func init() {
	link.View = func(net any, g *graph.Graph) any { return net.(*Net).netOf(g) }
}
