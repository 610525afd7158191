package nn

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// checkGroups returns an error if an optimizer's groups name what the Net lacks.
func (n *Net) checkGroups(g *update.Groups) error {
	if g == nil {
		return nil
	}
	for name := range g.LR {
		if !n.hasPart(name) {
			return n.noSuchLayer(name, "to give its own learning rate")
		}
	}
	for _, name := range g.NoDecay {
		if !n.hasPart(name) {
			return n.noSuchLayer(name, "to leave without weight decay")
		}
	}
	return nil
}

func (n *Net) hasPart(name string) bool {
	return slices.ContainsFunc(n.graph.Params, func(p *graph.Param) bool { return update.Covers(name, p) })
}
