package train_test

import (
	"bytes"
	"reflect"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
)

// halving is a user's own schedule.
type halving struct{}

func (halving) Factor(step int) float64 { return 1 / float64(int(1)<<step) }

// A run that is begun with pointers and resumed with values, or the reverse, equals one with values throughout.
func TestPointersActAsValues(t *testing.T) {
	cosine, step := optim.Cosine{}, optim.Step{Every: 2, WarmUp: 2}
	sgd, adam := optim.SGD{LR: 0.01, Schedule: &cosine}, optim.AdamW{Schedule: &cosine}
	for name, c := range map[string]struct{ value, pointer optim.Optimizer }{
		"cosine":       {optim.SGD{LR: 0.01, Schedule: cosine}, sgd},
		"step":         {optim.AdamW{Schedule: step}, optim.AdamW{Schedule: &step}},
		"own schedule": {optim.SGD{Schedule: halving{}}, optim.SGD{Schedule: &halving{}}},
		"no schedule":  {optim.SGD{}, &optim.SGD{}},
		"SGD":          {optim.SGD{LR: 0.01, Schedule: cosine}, &sgd},
		"AdamW":        {optim.AdamW{Schedule: cosine}, &adam},
	} {
		t.Run(name, func(t *testing.T) {
			run := func(first, second optim.Optimizer) string {
				j := job{model: tinyConvNet, data: Stripes(16), stopAt: 2}
				j.Config = train.Config{Optimizer: first, BatchSize: 4, Epochs: 1, LogEvery: 1, Dir: t.TempDir()}
				j.run(t)
				j.Optimizer, j.stopAt = second, 0
				j.run(t)
				return j.Dir
			}
			want := run(c.value, c.value)
			for _, got := range []string{run(c.pointer, c.value), run(c.value, c.pointer)} {
				if !reflect.DeepEqual(metrics(got), metrics(want)) {
					t.Fatalf("the metrics are %v, want %v", metrics(got), metrics(want))
				}
				if !bytes.Equal(read(got, "model.safetensors"), read(want, "model.safetensors")) {
					t.Error("the weights differ")
				}
			}
		})
	}
	if cosine.Steps != 0 || sgd.Schedule != &cosine || adam.Schedule != &cosine {
		t.Errorf("training changed the caller's values to %+v, %+v and %+v", cosine, sgd, adam)
	}
}
