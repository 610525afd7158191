package nn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// frozenParams says of each parameter whether its layer is frozen: by its own setting, or by being within a name.
func (n *Net) frozenParams(names []string) (map[*graph.Param]bool, error) {
	frozen := map[*graph.Param]bool{}
	for _, p := range n.graph.Params {
		frozen[p] = p.Frozen
	}
	for _, name := range names {
		found := false
		for _, p := range n.graph.Params {
			if within(p, name) {
				frozen[p], found = true, true
			}
		}
		if !found {
			return nil, n.noSuchLayer(name)
		}
	}
	return frozen, nil
}

// noSuchLayer returns the error for a name that cannot be frozen. It lists the top-level parts of the model.
func (n *Net) noSuchLayer(name string) error {
	var parts []string
	for _, p := range n.graph.Params {
		part, _, _ := strings.Cut(p.Name, ".")
		parts = append(parts, part)
	}
	known := "no layers"
	if len(parts) > 0 {
		known = shortList(slices.Compact(parts))
	}
	return fmt.Errorf("there is no layer %q to freeze: the model has %s", name, known)
}

// within reports whether name is that of a parameter, or of a part of the model that holds it.
func within(p *graph.Param, name string) bool { return strings.HasPrefix(p.Name+".", name+".") }

// partsHolding returns the fewest names that freeze some parameters, and no others.
func (n *Net) partsHolding(params []*graph.Param) (names []string) {
	listed := func(p *graph.Param) bool { return slices.Contains(params, p) }
	others := slices.DeleteFunc(slices.Clone(n.graph.Params), listed)
	for _, p := range params {
		name := ""
		for part := range strings.SplitSeq(p.Name, ".") {
			name = joinPath(name, part)
			if !slices.ContainsFunc(others, func(other *graph.Param) bool { return within(other, name) }) {
				break
			}
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
