package nn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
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
			if update.Covers(name, p) {
				frozen[p], found = true, true
			}
		}
		if !found {
			return nil, n.noSuchLayer(name, "to freeze")
		}
	}
	return frozen, nil
}

// noSuchLayer returns the error for a name that the model lacks. It lists the top-level parts of the model.
func (n *Net) noSuchLayer(name, purpose string) error {
	var parts []string
	for _, p := range n.graph.Params {
		part, _, _ := strings.Cut(p.Name, ".")
		parts = append(parts, part)
	}
	known := "no layers"
	if len(parts) > 0 {
		known = shortList(slices.Compact(parts))
	}
	return fmt.Errorf("there is no layer %q %s: the model has %s", name, purpose, known)
}

// advise adds to an error what to freeze, so that training the rest of some parameters need not pass an operation.
func (n *Net) advise(blocked *graph.NoGradientError, trained []*graph.Param) error {
	isAfter := func(p *graph.Param) bool { return !slices.Contains(blocked.Before, p) }
	if !slices.ContainsFunc(trained, isAfter) {
		return fmt.Errorf("%w, and every weight lies before it", blocked)
	}
	blocked.Freeze = n.partsHolding(blocked.Before)
	return fmt.Errorf("%w: freeze %s", blocked, strings.Join(blocked.Freeze, ","))
}

// partsHolding returns the fewest names that freeze some parameters, and no others.
func (n *Net) partsHolding(params []*graph.Param) (names []string) {
	listed := func(p *graph.Param) bool { return slices.Contains(params, p) }
	others := slices.DeleteFunc(slices.Clone(n.graph.Params), listed)
	for _, p := range params {
		name := ""
		for part := range strings.SplitSeq(p.Name, ".") {
			name = joinPath(name, part)
			if !slices.ContainsFunc(others, func(other *graph.Param) bool { return update.Covers(name, other) }) {
				break
			}
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
