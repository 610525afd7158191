package train_test

import (
	"context"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
)

func TestRanksAndPartsChangeOnlyRounding(t *testing.T) {
	for name, model := range map[string]func(uint64) *models.Model{"convnet": convNet, "dropout": dropoutNet} {
		run := func(ranks, parts int) (*models.Model, [][]int) {
			d := &spy{Stripes: 67}
			c := train.Config{BatchSize: 13, Epochs: 4, MaxSteps: 20, Accumulate: parts, DataID: "stripes"}
			m, _ := job{Config: c, model: model, data: d, ranks: ranks}.run(t)
			return m, d.batches(13)
		}
		alone, want := run(1, 1)
		for _, c := range [][2]int{{2, 1}, {3, 1}, {5, 1}, {1, 4}, {3, 2}, {2, 100}} {
			m, got := run(c[0], c[1])
			if d := distance(m, alone); d > 1e-4 || len(got) != 20 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %d ranks, %d parts: the weights differ by %v, after batches %v, want %v", name, c[0], c[1], d, got, want)
			}
		}
	}
}

// The median allows for a value that rounding moves across a ReLU's corner.
func TestSyncBatchNorm(t *testing.T) {
	apart := func(ranks int, sync bool) float64 {
		var all []float64
		for seed := range uint64(5) {
			j := job{Config: train.Config{BatchSize: 13, MaxSteps: 1, Seed: seed, SyncBatchNorm: sync}, model: tinyResNet, data: Stripes(67)}
			alone, _ := j.run(t)
			j.ranks = ranks
			shared, _ := j.run(t)
			all = append(all, distance(alone, shared))
		}
		slices.Sort(all)
		return all[2]
	}
	for _, ranks := range []int{2, 3, 5} {
		if d := apart(ranks, true); d > 1e-4 {
			t.Errorf("%d ranks are %v from one", ranks, d)
		}
	}
	if d := apart(2, false); d < 1e-3 {
		t.Errorf("with their own statistics, 2 ranks are only %v from one", d)
	}
}

func TestResumingOnOtherRanks(t *testing.T) {
	whole, before, after := &spy{Stripes: 67}, &spy{Stripes: 67}, &spy{Stripes: 67}
	c := train.Config{BatchSize: 13, Epochs: 2, DataID: "stripes"}
	want, _ := job{Config: c, model: dropoutNet, data: whole}.run(t)
	c.Dir = t.TempDir()
	job{Config: c, model: dropoutNet, data: before, ranks: 4, stopAt: 3}.run(t)
	got, s := job{Config: c, model: dropoutNet, data: after, ranks: 3}.run(t)

	both := &spy{Stripes: 67, read: append(before.read[:3*13], after.read...)} // the fourth batch was read, but not used
	if d := distance(got, want); d > 1e-4 || s.Samples != 2*67 || !reflect.DeepEqual(both.batches(13), whole.batches(13)) {
		t.Errorf("the weights differ by %v, after batches %v, want %v", d, both.batches(13), whole.batches(13))
	}
}

func TestRanksThatDisagree(t *testing.T) {
	for want, change := range map[string]func(*job){
		"batch-size is 32 on rank 0, and 8 on rank 2": func(j *job) { j.BatchSize = 8 },
		"lr is 0.01 on rank 0, and 0.5 on rank 2":     func(j *job) { j.Optimizer = optim.SGD{LR: 0.5} },
		"epochs is 3 on rank 0, and 4 on rank 2":      func(j *job) { j.Epochs = 4 },
		"data is 40 samples":                          func(j *job) { j.data = Stripes(41) },
		"model is convnet":                            func(j *job) { j.model = convNet },
		"validation is not set on rank 0":             func(j *job) { j.Validation = Stripes(5) },
	} {
		OK(dist.Local(t.Context(), 3, func(ctx context.Context, g *dist.Group) error {
			j := job{Config: train.Config{Group: g}, model: tinyConvNet, data: Stripes(40)}
			if g.Rank() == 2 {
				change(&j)
			}
			WantError(t, Err(train.Run(ctx, j.model(0), j.data, j.Config)), "the ranks disagree", want)
			return nil
		}))
	}
}

// Each rank has its own running statistics until validation, which must use those that are saved.
func TestValidation(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		d, dir := &spy{Stripes: 21}, t.TempDir()
		m, s := job{Config: train.Config{Epochs: 1, BatchSize: 17, Validation: d, Dir: dir}, model: tinyResNet, data: Stripes(67), ranks: ranks}.run(t)
		if slices.Sort(d.read); len(d.read) != 21 || len(slices.Compact(d.read)) != 21 {
			t.Errorf("%d ranks read %v", ranks, d.read)
		}
		got, want := s.Validation, scoreByHand(t, Must(m.LoadLike(dir)), d.Stripes)
		if got.Samples != 21 || math.Abs(got.Loss-want.Loss)+math.Abs(got.Accuracy-want.Accuracy)+math.Abs(got.Top5-want.Top5) > 1e-5 {
			t.Errorf("%d ranks score %+v, want %+v", ranks, got, want)
		}
		if want.Top5 <= want.Accuracy {
			t.Errorf("%+v cannot tell top-5 from top-1", want)
		}
	}
}

func scoreByHand(t *testing.T, m *models.Model, d Stripes) (s train.Score) {
	plan := Must(m.Net.Inference(nn.PlanConfig{MaxBatch: 1}))
	defer plan.Close()
	var e data.Example
	in, out, share := make([]float32, 28*28), make([]float32, 10), 1/float64(d)
	for i := range d.Len() {
		OK(d.Read(t.Context(), i, &e))
		OK(m.Preprocess.Apply(in, &e.Image))
		OK(plan.Run(out, in))
		own, sum := out[e.Label], 0.0
		for _, x := range out {
			sum += math.Exp(float64(x - own))
		}
		s.Loss += share * math.Log(sum)
		if slices.Sort(out); own == out[9] {
			s.Accuracy += share
		}
		if own >= out[5] {
			s.Top5 += share
		}
	}
	return s
}
