package update

import (
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// Groups are those of package optim, which describes them.
type Groups struct {
	LR                map[string]float64
	NoDecay           []string
	DecayMatricesOnly bool
}

// For returns the rule with the learning rate and the weight decay of one parameter.
func (r Rule) For(p *graph.Param) Rule {
	g := r.Groups
	if g == nil {
		return r
	}
	longest := -1
	for name, rate := range g.LR {
		if len(name) > longest && Covers(name, p) {
			longest = len(name)
			r.LR = rate * r.Factor
		}
	}
	listed := slices.ContainsFunc(g.NoDecay, func(name string) bool { return Covers(name, p) })
	if listed || g.DecayMatricesOnly && !isMatrix(p) {
		r.WeightDecay = 0
	}
	return r
}

// Covers reports whether name is that of a parameter, or of a part of the model that holds it.
func Covers(name string, p *graph.Param) bool {
	rest, ok := strings.CutPrefix(p.Name, name)
	return ok && (rest == "" || rest[0] == '.')
}

// isMatrix goes by the shape where the role does not say, as for the operand of an imported product. Tokens and
// positions begin with a size of 1 for the batch, and the scale of an image's channels ends with such sizes.
func isMatrix(p *graph.Param) bool {
	if p.Role == graph.Matrix {
		return true
	}
	isBias := strings.HasSuffix(p.Name, ".bias") // which has several axes in a layer norm over as many
	return !isBias && len(p.Shape) > 1 && p.Shape[0] > 1 && graph.Size(p.Shape[1:]) > 1
}
