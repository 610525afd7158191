package optim_test

import (
	"math"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/optim"
)

func TestSchedules(t *testing.T) {
	for s, factors := range map[optim.Schedule][]float64{
		optim.Step{}:         {1, 1, 1},
		optim.Step{Every: 2}: {1, 1, 0.1, 0.1, 0.01},
		optim.Step{Every: 3, Gamma: 0.5, WarmUp: 2}:   {0.5, 1, 1, 0.5},
		optim.Cosine{Steps: 3}:                        {1, 0.75, 0.25, 0, 0},
		optim.Cosine{Steps: 4, Floor: 0.2, WarmUp: 2}: {0.5, 1, 1, 0.6, 0.2, 0.2},
	} {
		for step, factor := range factors {
			if got := Must(optim.SGD{LR: 2, Schedule: s}.Rule(step)).LR; math.Abs(got-2*factor) > 1e-12 {
				t.Errorf("%#v: the rate of step %d is %v, want %v", s, step, got, 2*factor)
			}
		}
	}
}

func TestDefaults(t *testing.T) {
	for o, want := range map[optim.Optimizer]update.Rule{
		optim.SGD{}:   {LR: 0.01, Step: 3, Factor: 1},
		optim.AdamW{}: {Adam: true, LR: 0.001, Momentum: 0.9, Beta2: 0.999, Eps: 1e-8, Step: 3, Factor: 1},
	} {
		if got := Must(o.Rule(3)); got != want {
			t.Errorf("%T gives %+v, want %+v", o, got, want)
		}
	}
}

func TestGroups(t *testing.T) {
	rule := Must(optim.AdamW{LR: 2, WeightDecay: 1, Schedule: optim.Step{WarmUp: 2}, Groups: &optim.Groups{
		LR:                map[string]float64{"blocks": 4, "blocks.1": 6, "blocks.1.fc.bias": 0},
		NoDecay:           []string{"positions"},
		DecayMatricesOnly: true,
	}}.Rule(0))
	for _, c := range []struct {
		graph.Param
		rate, decay float64
	}{
		{graph.Param{Name: "out.weight", Shape: []int{1, 8}, Role: graph.Matrix}, 1, 1},
		{graph.Param{Name: "onnx::MatMul_7", Shape: []int{8, 4}}, 1, 1},
		{graph.Param{Name: "positions.weight", Shape: []int{8, 4}}, 1, 0},
		{graph.Param{Name: "cls_token", Shape: []int{1, 1, 8}}, 1, 0},
		{graph.Param{Name: "pos_embed", Shape: []int{1, 5, 8}}, 1, 0},
		{graph.Param{Name: "blocks.10.gamma", Shape: []int{8, 1, 1}}, 2, 0},
		{graph.Param{Name: "blocks.1.norm.weight", Shape: []int{8}}, 3, 0},
		{graph.Param{Name: "blocks.1.fc.bias", Shape: []int{8}}, 0, 0},
	} {
		if got := rule.For(&c.Param); got.LR != c.rate || got.WeightDecay != c.decay {
			t.Errorf("%s has rate %v and decay %v, want %v and %v", c.Name, got.LR, got.WeightDecay, c.rate, c.decay)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for want, o := range map[string]optim.Optimizer{
		"learning rate":     optim.SGD{LR: -1},
		"needs a momentum":  optim.SGD{Nesterov: true},
		"weight decay":      optim.AdamW{WeightDecay: math.Inf(1)},
		"norm to clip to":   optim.SGD{Clip: math.NaN()},
		"below 1":           optim.AdamW{Beta2: 1},
		`rate of "fc"`:      optim.SGD{Groups: &optim.Groups{LR: map[string]float64{"fc": math.NaN()}}},
		"epsilon":           optim.AdamW{Eps: -1},
		"schedule's factor": optim.AdamW{Schedule: optim.Step{Every: 1, Gamma: -1}},
	} {
		WantError(t, Err(o.Rule(1)), want)
	}
}
