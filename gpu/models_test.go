package gpu

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

func convNet() *models.Model { return Must(models.New(models.Architecture{Name: "convnet"}, 1)) }

type block struct{ Body, Shortcut nn.Sequential }

func (b *block) Forward(x nn.Value) nn.Value {
	return b.Body.Forward(x).Add(b.Shortcut.Forward(x)).ReLU()
}

// smallResNet has the stem and the head of the built-in ones, and narrow blocks of each kind.
func smallResNet() *models.Model {
	conv := func(in, out, kernel, stride int) nn.Sequential {
		return nn.Sequential{
			&nn.Conv2d{In: in, Out: out, Kernel: kernel, Stride: stride, Padding: kernel / 2, NoBias: true, Kaiming: true},
			&nn.BatchNorm{Channels: out},
		}
	}
	relu := nn.Func(nn.Value.ReLU)
	return Must(models.Custom("small", &models.ResNet{
		Conv1: &nn.Conv2d{In: 1, Out: 8, Kernel: 7, Stride: 2, Padding: 3, NoBias: true, Kaiming: true}, BN1: &nn.BatchNorm{Channels: 8},
		Layer1: nn.Sequential{&block{Body: nn.Sequential{conv(8, 8, 3, 1), relu, conv(8, 8, 3, 1)}}},
		Layer2: nn.Sequential{&block{nn.Sequential{conv(8, 8, 1, 1), relu, conv(8, 8, 3, 2), relu, conv(8, 32, 1, 1)}, conv(8, 32, 1, 2)}},
		FC:     &nn.Linear{In: 32, Out: 10},
	}, convNet().Preprocess, 1))
}

func eachModel(t *testing.T, test func(t *testing.T, model func() *models.Model)) {
	t.Run("ConvNet", func(t *testing.T) { test(t, convNet) })
	t.Run("ResNet", func(t *testing.T) { test(t, smallResNet) })
}

func on(d nn.Device, m *models.Model) *models.Model {
	moved(m.Net, d)
	return m
}

func weights(m *models.Model) tensors { return Must(m.Net.Weights()) }

func noise(net *nn.Net, seed uint64, rows int) (b nn.Batch) {
	r := mix.Rand(seed, "noise")
	for range rows {
		b.Labels = append(b.Labels, r.IntN(10))
		for range graph.Size(net.Input()) {
			b.Input = append(b.Input, float32(r.NormFloat64()))
		}
	}
	return b
}

func TestEachFamilyAnswersAndLearnsAsOnTheCPU(t *testing.T) {
	g := newGauge(t)
	for _, name := range []string{
		"resnet18", "vit_tiny_patch16_224", "dinov2_small", "convnext_atto", "mobilenetv3_small_100", "tf_efficientnet_b0",
	} {
		m := Must(models.New(models.Architecture{Name: name, Classes: 10}, 1))
		side := cmp.Or(map[string]int{"dinov2_small": 28}[name], 32) // whole patches
		m = Must(m.WithPreprocess(Must(m.Preprocess.With(vision.Preprocess{Crop: side}))))
		batch, twin := noise(m.Net, 0, 2), on(device(), Must(m.Clone()))
		g.values("outputs", name, outputs(twin.Net, 2, batch.Input), outputs(m.Net, 2, batch.Input), 0)

		// A batch norm over two rows of one pixel would magnify any rounding.
		c := nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 3}}
		for weight := range weights(m) {
			if layer, isNorm := strings.CutSuffix(weight, ".running_mean"); isNorm {
				c.Freeze = append(c.Freeze, layer)
			}
		}
		want, got := training(t, m.Net, c), training(t, twin.Net, c)
		g.score(name, Must(got.Backward(batch)), Must(want.Backward(batch)))
		g.tensors("gradients", name, Must(got.Gradients()), Must(want.Gradients()))
	}
}

func TestModelsMatchTheCPU(t *testing.T) {
	eachModel(t, func(t *testing.T, model func() *models.Model) {
		var batches []nn.Batch
		for i, rows := range []int{8, 8, 8, 5, 8} {
			batches = append(batches, noise(model().Net, uint64(i), rows))
		}
		c := nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 8}}
		newGauge(t).steps("training", func() *nn.Net { return model().Net }, c, sgd, batches...)
	})
}

// With 17 samples and a batch of 8, the last batch of each epoch leaves one of two ranks empty.
const samples = Stripes(17)

func config() train.Config {
	return train.Config{Epochs: 2, BatchSize: 8, Optimizer: sgd, Workers: 2, Threads: 1, Validation: Stripes(21)}
}

func (g *gauge) status(where string, got, want train.Status) {
	g.Helper()
	g.record("losses", where, max(math.Abs(got.Train.Loss-want.Train.Loss), math.Abs(got.Validation.Loss-want.Validation.Loss)))
	if got.Steps != want.Steps || got.Train.Accuracy != want.Train.Accuracy || got.Validation.Accuracy != want.Validation.Accuracy {
		g.Errorf("%s: the status is %+v, want %+v", where, got, want)
	}
}

func TestCheckpointsResumeOnEither(t *testing.T) {
	eachModel(t, func(t *testing.T, model func() *models.Model) {
		g := newGauge(t)
		for _, o := range []optim.Optimizer{sgd, optim.AdamW{Eps: 1e-3}} {
			c, whole := config(), model()
			c.Optimizer = o
			want := Must(train.Run(t.Context(), whole, samples, c))
			for _, devices := range [][2]nn.Device{{nil, device()}, {device(), nil}} {
				c.Dir, c.MaxSteps, c.Progress = t.TempDir(), 2, nil
				Must(train.Run(t.Context(), on(devices[0], model()), samples, c))
				taken, resumed := 0, on(devices[1], model())
				c.MaxSteps, c.Progress = 0, func(train.Status) { taken++ }
				where := fmt.Sprintf("%T, from %v to %v", o, devices[0], devices[1])
				if g.status(where, Must(train.Run(t.Context(), resumed, samples, c)), want); taken != want.Steps-2 {
					t.Errorf("%s: it took %d more steps, want %d", where, taken, want.Steps-2)
				}
				g.tensors("weights", where, weights(resumed), weights(whole))
			}
		}
	})
}

func TestModelFoldersLoadOnEither(t *testing.T) {
	g := newGauge(t)
	for _, devices := range [][2]nn.Device{{nil, device()}, {device(), nil}} {
		c, trained := config(), on(devices[0], convNet())
		c.Dir = t.TempDir()
		Must(train.Run(t.Context(), trained, samples, c))
		loaded, x := on(devices[1], Must(models.Load(c.Dir))), noise(trained.Net, 0, 3).Input
		where := fmt.Sprintf("from %v to %v", devices[0], devices[1])
		g.values("outputs", where, outputs(loaded.Net, 4, x), outputs(trained.Net, 4, x), 0)
		if !reflect.DeepEqual(weights(loaded), weights(trained)) {
			t.Errorf("%s: the weights changed", where)
		}
	}
}

// onRanks trains on a rank for each device, and returns what the first ends with.
func onRanks(t *testing.T, model func() *models.Model, c train.Config, devices ...nn.Device) (tensors, train.Status, error) {
	all, statuses := make([]tensors, len(devices)), make([]train.Status, len(devices))
	err := dist.Local(t.Context(), len(devices), func(ctx context.Context, g *dist.Group) (err error) {
		m, c := on(devices[g.Rank()], model()), c
		c.Group = g
		statuses[g.Rank()], err = train.Run(ctx, m, samples, c)
		all[g.Rank()] = weights(m)
		return err
	})
	if err == nil && !reflect.DeepEqual(all[0], all[len(all)-1]) {
		t.Error("the ranks' weights differ")
	}
	return all[0], statuses[0], err
}

func TestTwoRanksMatchTheCPU(t *testing.T) {
	eachModel(t, func(t *testing.T, model func() *models.Model) {
		g := newGauge(t)
		for name, v := range map[string]struct {
			sync       bool
			accumulate int
			cpus       []nn.Device
		}{
			"plain":                          {false, 1, []nn.Device{nil, nil}},
			"in parts":                       {false, 2, []nn.Device{nil, nil}},
			"synchronised, against one rank": {true, 1, []nn.Device{nil}},
		} {
			c := config()
			c.SyncBatchNorm, c.Accumulate = v.sync, v.accumulate
			want, wantStatus, err := onRanks(t, model, c, v.cpus...)
			OK(err)
			got, status, err := onRanks(t, model, c, device(), device())
			OK(err)
			g.tensors("weights", name, got, want)
			g.status(name, status, wantStatus)
		}
	})
}

func TestGradientsCrossInSeveralBuckets(t *testing.T) {
	wide := func() *models.Model {
		return Must(models.New(models.Architecture{Name: "convnet", LayerSize: 6000}, 1))
	}
	c := config()
	c.MaxSteps = 2
	want, _, err := onRanks(t, wide, c, nil)
	OK(err)
	got, _, err := onRanks(t, wide, c, device(), device())
	OK(err)
	newGauge(t).tensors("weights", "two ranks", got, want)
}

func TestRanksOnUnlikeDevicesAreRefused(t *testing.T) {
	_, _, err := onRanks(t, convNet, config(), nil, device())
	WantError(t, err, "the ranks disagree", "device", "the CPU", "a GPU")
}
