package train_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/train"
)

func tinyConvNet(seed uint64) *models.Model {
	return Must(models.New(models.Architecture{Name: "convnet", LayerSize: 2}, seed))
}

func custom(module nn.Module, seed uint64) *models.Model {
	return Must(models.Custom("custom", module, tinyConvNet(0).Preprocess, seed))
}

type residual struct{ Body nn.Sequential }

func (r *residual) Forward(x nn.Value) nn.Value { return r.Body.Forward(x).Add(x).ReLU() }

// tinyResNet ends with batch norm of vectors, where one row gives one value a channel.
func tinyResNet(seed uint64) *models.Model {
	conv := func(in, stride int) nn.Module {
		return nn.Sequential{&nn.Conv2d{In: in, Out: 4, Kernel: 3, Stride: stride, Padding: 1, NoBias: true}, &nn.BatchNorm{Channels: 4}}
	}
	relu := nn.Func(nn.Value.ReLU)
	return custom(nn.Sequential{
		conv(1, 4), relu, &residual{nn.Sequential{conv(4, 1), relu, conv(4, 1)}},
		nn.Func(nn.Value.Flatten), &nn.BatchNorm{Channels: 196}, &nn.Linear{In: 196, Out: 10},
	}, seed)
}

func dropoutNet(seed uint64) *models.Model {
	drop := nn.Func(func(x nn.Value) nn.Value { return x.AvgPool2d(4).Flatten().Dropout(0.5) })
	return custom(nn.Sequential{drop, &nn.Linear{In: 49, Out: 10}}, seed)
}

// A job is a run on some ranks, each with a model of its own.
type job struct {
	train.Config
	model  func(seed uint64) *models.Model
	data   data.Dataset[data.Example]
	ranks  int
	stopAt int // the step after which the last rank's context ends; 0 means none
}

// run returns the model and status of rank 0. Every rank must be stopped if the job stops, and else succeed.
func (j job) run(t *testing.T) (m *models.Model, s train.Status) {
	t.Helper()
	n := max(j.ranks, 1)
	OK(dist.Local(t.Context(), n, func(ctx context.Context, g *dist.Group) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		own, c := j.model(j.Seed), j.Config
		c.Group, c.Threads, c.Progress = g, 1, func(s train.Status) {
			if g.Rank() == n-1 && s.Steps == j.stopAt {
				cancel()
			}
		}
		status, err := train.Run(ctx, own, j.data, c)
		if g.Rank() == 0 {
			m, s = own, status
		}
		if j.stopAt == 0 && err != nil || j.stopAt > 0 && (!errors.Is(err, train.ErrStopped) || status.Steps != j.stopAt) {
			t.Errorf("rank %d of %d, to stop at %d, ended at step %d: %v", g.Rank(), n, j.stopAt, status.Steps, err)
		}
		return nil
	}))
	return m, s
}

// A spy records which samples are read.
type spy struct {
	Stripes
	mu   sync.Mutex
	read []int
}

func (s *spy) Read(ctx context.Context, i int, dst *data.Example) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read = append(s.read, i)
	return s.Stripes.Read(ctx, i, dst)
}

// batches cuts what was read into sorted batches. Without workers, no rank reads a batch before all have read the last.
func (s *spy) batches(size int) (all [][]int) {
	for epoch := range slices.Chunk(s.read, s.Len()) {
		for batch := range slices.Chunk(epoch, size) {
			all = append(all, slices.Sorted(slices.Values(batch)))
		}
	}
	return all
}

func read(path ...string) []byte { return Must(os.ReadFile(filepath.Join(path...))) }

// metrics returns a run's lines, without what depends on the clock.
func metrics(dir string) (all []map[string]any) {
	for text := range bytes.Lines(read(dir, "metrics.jsonl")) {
		var line map[string]any
		OK(json.Unmarshal(text, &line))
		delete(line, "time")
		delete(line, "images_per_s")
		all = append(all, line)
	}
	return all
}
