package train_test

import (
	"bytes"
	"context"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
)

// tinyFamily returns a model that has the structure of a family. The number draws its sizes and its variant.
func tinyFamily(number uint64, parts ...string) func(uint64) *models.Model {
	return func(seed uint64) *models.Model {
		shrink := nn.Func(func(x nn.Value) nn.Value { return x.AvgPool2d(4) })
		return custom(nn.Sequential{shrink, randnet.Classifier(number, []int{1, 7, 7}, 10, parts...)}, seed)
	}
}

// asONNX returns the model as it comes from an ONNX file that says nothing but its graph.
func asONNX(t *testing.T, m *models.Model) func(uint64) *models.Model {
	path := filepath.Join(t.TempDir(), "model.onnx")
	OK(onnx.WriteFile(path, &onnx.Model{Net: m.Net}))
	return func(uint64) *models.Model { return Must(models.Open(context.Background(), path, models.OpenConfig{})) }
}

// eachFamily gives a test a job of two epochs. Each has three steps, of which the last has two rows.
func eachFamily(t *testing.T, test func(t *testing.T, j job)) {
	for name, model := range map[string]func(uint64) *models.Model{
		"transformer":         tinyFamily(0, "transformer"),
		"another transformer": tinyFamily(1, "transformer"),
		"convnext":            tinyFamily(0, "convnext"),
		"mobile":              tinyFamily(0, "inverted"),
		"onnx":                asONNX(t, tinyFamily(0, "convnext", "transformer")(0)),
		"mobile onnx":         asONNX(t, tinyFamily(1, "inverted")(0)),
	} {
		c := train.Config{BatchSize: 7, Epochs: 2, SyncBatchNorm: true}
		t.Run(name, func(t *testing.T) { test(t, job{Config: c, model: model, data: Stripes(16)}) })
	}
}

func TestFamiliesAgreeOnAnyRanksAndParts(t *testing.T) {
	eachFamily(t, func(t *testing.T, j job) {
		alone, _ := j.run(t)
		moved := distance(alone, j.model(0))
		hasBatchNorm := len(Must(alone.Net.Statistics())) > 0
		for _, c := range [][2]int{{2, 1}, {3, 1}, {1, 3}, {3, 2}} { // the third rank has no row in an epoch's last step
			j.ranks, j.Accumulate = c[0], c[1]
			if hasBatchNorm && j.Accumulate > 1 { // each part has its own statistics
				continue
			}
			if m, _ := j.run(t); !(distance(m, alone) < 1e-4*moved) {
				t.Errorf("%d ranks, %d parts: the weights moved by %v, and differ by %v", c[0], c[1], moved, distance(m, alone))
			}
		}
	})
}

func TestFamiliesResumeToTheSameBytes(t *testing.T) {
	eachFamily(t, func(t *testing.T, j job) {
		whole, broken := t.TempDir(), t.TempDir()
		j.Optimizer = optim.AdamW{WeightDecay: 0.1, Clip: 1}
		j.ranks, j.Accumulate, j.Validation, j.Dir = 2, 2, Stripes(5), whole
		j.run(t)
		j.Dir = broken
		for _, j.stopAt = range []int{1, 3, 5, 0} {
			j.run(t)
		}
		if !bytes.Equal(read(broken, "model.safetensors"), read(whole, "model.safetensors")) {
			t.Error("the weights differ")
		}
	})
}
