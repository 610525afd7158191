package train_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

func convNet(seed uint64) *models.Model {
	return Must(models.New(models.Architecture{Name: "convnet", LayerSize: 20}, seed))
}

// distance is the greatest difference between two models' weights.
func distance(a, b *models.Model) (d float64) {
	others := Must(b.Net.Weights())
	for name, t := range Must(a.Net.Weights()) {
		if strings.HasSuffix(name, "num_batches_tracked") {
			continue
		}
		other := Must(tensor.Values[float32](others[name]))
		for i, x := range Must(tensor.Values[float32](t)) {
			d = max(d, math.Abs(float64(x-other[i])))
		}
	}
	return d
}

func TestItLearns(t *testing.T) {
	m := convNet(1)
	before := Must(train.Evaluate(t.Context(), m, Stripes(1000), train.EvalConfig{}))
	s := Must(train.Run(t.Context(), m, Stripes(500), train.Config{}))
	after := Must(train.Evaluate(t.Context(), m, Stripes(1000), train.EvalConfig{}))
	if s.Epoch != 3 || s.Steps != 48 || s.Samples != 1500 || s.Train.Samples != 500 {
		t.Errorf("the status is %+v", s)
	}
	if before.Accuracy > 0.4 || math.Abs(before.Loss-math.Ln10) > 0.3 || after.Accuracy < 0.95 || after.Samples != 1000 {
		t.Errorf("the score went from %+v to %+v", before, after)
	}
}

// With 65 samples and a batch of 32, each epoch's last batch leaves all ranks but one empty.
func TestRanksMatchOneProcess(t *testing.T) {
	config := train.Config{Epochs: 10, MaxSteps: 20, Seed: 7, Threads: 1}
	alone := convNet(0)
	want := Must(train.Run(t.Context(), alone, Stripes(65), config))
	wantScore := Must(train.Evaluate(t.Context(), alone, Stripes(21), train.EvalConfig{}))
	for _, n := range []int{2, 3, 5} {
		trained := make([]*models.Model, n)
		OK(dist.Local(t.Context(), n, func(ctx context.Context, g *dist.Group) error {
			m, c := convNet(uint64(g.Rank())), config // only rank 0's weights should count
			trained[g.Rank()], c.Group = m, g
			got := Must(train.Run(ctx, m, Stripes(65), c))
			score := Must(train.Evaluate(ctx, m, Stripes(21), train.EvalConfig{Group: g}))
			if got.Steps != 20 || got.Samples != want.Samples || math.Abs(got.Train.Loss-want.Train.Loss) > 1e-5 {
				t.Errorf("rank %d of %d ends with %+v, want %+v", g.Rank(), n, got, want)
			}
			if score.Samples != 21 || score.Accuracy != wantScore.Accuracy {
				t.Errorf("rank %d of %d scores %+v, want %+v", g.Rank(), n, score, wantScore)
			}
			return nil
		}))
		if d, apart := distance(trained[0], alone), distance(trained[0], trained[n-1]); d > 1e-5 || apart != 0 {
			t.Errorf("%d ranks are %v from one process, and %v from each other", n, d, apart)
		}
	}
	config.Seed++
	reordered := convNet(0)
	if Must(train.Run(t.Context(), reordered, Stripes(65), config)); distance(reordered, alone) < 1e-3 {
		t.Error("the seed does not change the order")
	}
}

func TestFailures(t *testing.T) {
	run := func(ctx context.Context, m *models.Model, n int, c train.Config) error {
		return Err(train.Run(ctx, m, Stripes(n), c))
	}
	for _, c := range []train.Config{{Optimizer: optim.SGD{LR: 1e20}}, {Optimizer: optim.SGD{LR: 3e38, WeightDecay: 1e3}, MaxSteps: 1}} {
		if err := run(t.Context(), convNet(0), 100, c); !errors.Is(err, train.ErrDiverged) {
			t.Errorf("%+v: got %v, want divergence", c, err)
		}
	}
	two := Must(models.New(models.Architecture{Name: "convnet", Classes: 2}, 0))
	WantError(t, run(t.Context(), two, 100, train.Config{}), "sample", "the model has 2 classes")
	WantError(t, run(t.Context(), two, 0, train.Config{}), "no samples")
	WantError(t, run(t.Context(), two, 9, train.Config{Optimizer: optim.SGD{Momentum: -1}}), "momentum")

	ctx, cancel := context.WithCancel(t.Context())
	WantError(t, run(ctx, convNet(0), 100, train.Config{Epochs: math.MaxInt, Progress: func(train.Status) { cancel() }}), "canceled")
}

func TestStepsDoNotAllocate(t *testing.T) {
	perEpoch := func(samples int) float64 {
		trainer := Must(train.New(t.Context(), convNet(0), Stripes(samples), train.Config{Epochs: 100, BatchSize: 4, Threads: 1}))
		defer trainer.Close()
		return testing.AllocsPerRun(3, func() { Must(trainer.Epoch(t.Context())) })
	}
	if short, long := perEpoch(4), perEpoch(400); long > short+5 {
		t.Errorf("an epoch of 1 step makes %v allocations, and one of 100 steps %v", short, long)
	}
}
