package train_test

import (
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
)

func groupedJob(dir string, g *optim.Groups) job {
	o := optim.AdamW{WeightDecay: 0.1, Schedule: optim.Cosine{}, Groups: g}
	return job{model: tinyConvNet, data: Stripes(40), Config: train.Config{Dir: dir, Optimizer: o}}
}

func TestResumingKeepsTheGroups(t *testing.T) {
	rates := map[string]float64{"out": 0.1}
	groups := &optim.Groups{LR: rates, NoDecay: []string{"fc"}, DecayMatricesOnly: true}
	want, _ := groupedJob("", groups).run(t)

	j := groupedJob(t.TempDir(), groups)
	j.stopAt = 3
	j.run(t)
	for message, other := range map[string]*optim.Groups{
		"lr of out is 0.1":               nil,
		"lr of fc is not set":            {LR: map[string]float64{"out": 0.1, "fc": 0.1}},
		"no decay is [fc]":               {LR: rates, DecayMatricesOnly: true},
		"decay of matrices only is true": {LR: rates, NoDecay: []string{"fc"}},
	} {
		WantError(t, Err(train.Run(t.Context(), j.model(0), j.data, groupedJob(j.Dir, other).Config)), message)
	}
	j.stopAt = 0
	if got, _ := j.run(t); distance(got, want) != 0 {
		t.Error("the weights differ")
	}
}

// The mistake must leave nothing in the folder that would refuse the corrected run.
func TestGroupThatMatchesNothing(t *testing.T) {
	dir := t.TempDir()
	for message, g := range map[string]*optim.Groups{
		`no layer "ou" to give its own learning rate: the model has conv1`: {LR: map[string]float64{"ou": 0.1}},
		`no layer "" to leave without weight decay`:                        {NoDecay: []string{""}},
	} {
		j := groupedJob(dir, g)
		WantError(t, Err(train.Run(t.Context(), j.model(0), j.data, j.Config)), message)
	}
	groupedJob(dir, &optim.Groups{LR: map[string]float64{"out": 0.1}}).run(t)
}
