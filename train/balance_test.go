package train_test

import (
	"bytes"
	"math"
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// lopsided gives class 0 to most stripes.
func lopsided(rows int) data.Dataset[data.Example] {
	return data.Map(Stripes(rows), func(src, dst *data.Example) error {
		*dst, *src = *src, *dst
		dst.Label = max(dst.Label-7, 0)
		return nil
	})
}

func TestBalanceOverRanksPartsAndStops(t *testing.T) {
	j := job{Config: train.Config{BatchSize: 13, Epochs: 2}, model: dropoutNet, data: lopsided(67)}
	plain, _ := j.run(t)
	j.Balance = true
	alone, _ := j.run(t)
	if d := distance(alone, plain); d < 1e-3 {
		t.Errorf("balancing moves the weights by only %v", d)
	}
	j.ranks, j.Accumulate = 3, 2
	shared, _ := j.run(t)
	j.Dir, j.stopAt = t.TempDir(), 4
	j.run(t)
	j.stopAt = 0
	resumed, _ := j.run(t)
	if distance(shared, alone) > 1e-5 || distance(resumed, shared) != 0 {
		t.Errorf("ranks and parts move the weights by %v, and a stop by %v", distance(shared, alone), distance(resumed, shared))
	}

	j.Balance = false
	WantError(t, Err(train.Run(t.Context(), dropoutNet(0), j.data, j.Config)), "balance is true there, and not set now")
}

func TestBalanceChoosesTheBestByBalancedAccuracy(t *testing.T) {
	d := lopsided(100)
	for _, headOnly := range []bool{false, true} {
		t.Setenv("GAGGLE_CACHE", t.TempDir())
		c := train.Config{Balance: true, HeadOnly: headOnly, Epochs: 4, Validation: d, Dir: t.TempDir()}
		status := Must(train.Run(t.Context(), tinyConvNet(1), d, c))
		highest := 0.0
		for _, line := range metrics(c.Dir) {
			balanced, _ := line["balanced_accuracy"].(float64)
			highest = max(highest, balanced)
		}
		best := Must(train.Classify(t.Context(), Must(models.Load(filepath.Join(c.Dir, "best"))), d, train.EvalConfig{}))
		if highest == 0 || status.Best.Balanced != highest || best.Balanced != highest {
			t.Errorf("the epochs reach %v, the status has %v, and best/ scores %v", highest, status.Best.Balanced, best.Balanced)
		}
	}

	c := train.Config{Epochs: 1, Validation: d, Dir: t.TempDir()}
	Must(train.Run(t.Context(), tinyConvNet(1), d, c))
	if bytes.Contains(read(c.Dir, "checkpoints", "step-000000000004.safetensors"), []byte("balance")) {
		t.Error("the checkpoint of a plain run speaks of balance")
	}
}

// With inputs that say nothing, a model can only learn how common each class is.
func TestBalancedTensorsLearnNoPrior(t *testing.T) {
	const rows = 40
	labels := make([]int64, rows)
	labels[0], labels[1] = 1, 1
	samples := Must(data.FromTensors(data.Tensors{
		"input": tensor.Of(make([]float32, rows), rows, 1), "target": tensor.Of(labels, rows),
	}))
	m := &models.Model{Net: Must(nn.New(&nn.Linear{In: 1, Out: 2}, nn.Config{Input: []int{1}}))}
	m.Kind = models.TensorModel
	c := train.Config{Balance: true, BatchSize: rows, Epochs: 30, Optimizer: optim.SGD{LR: 1}}
	status := Must(train.RunTensors(t.Context(), m, train.Tensors{Data: samples, Validation: samples}, c))
	if math.Abs(status.Train.Loss-math.Ln2) > 1e-4 || status.Validation.Balanced != 0.5 {
		t.Errorf("the loss is %v and the balanced accuracy %v, want those of a coin", status.Train.Loss, status.Validation.Balanced)
	}
	WantError(t, Err(train.RunTensors(t.Context(), m, train.Tensors{Loss: nn.MSE, Data: samples}, c)), "Balance", "MSE")
}
