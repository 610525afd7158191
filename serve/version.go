package serve

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A version is a model that has been warmed up, with its workers and the jobs that wait for them.
type version struct {
	number           int
	model            *models.Model
	input            []int
	rowSize, classes int
	labels           []string // as JSON
	maxBatch         int
	requests         sync.WaitGroup

	mu       sync.Mutex
	idle     []*worker
	waiting  []*job
	sweeping bool // a sweep is due
}

// A worker is plans, and room for a batch. It has no goroutine: a request that finds one idle runs it.
type worker struct {
	few, many     *nn.Inference // a tiny model's plan for many rows is slower on a few
	input, output []float32
	batch         []*job
}

const (
	fewRows = 3
	// A tiny model takes less time than the HTTP around it, and a large one has work for several threads in one image.
	// Either gets a worker for every few cores: the first so that its batches fill.
	tinyFlops, largeFlops = 1e6, 2e8
	coresEach             = 4
)

var errNotFinite = errors.New("the model's outputs are not finite")

// newVersion returns a version each of whose plans has answered once.
func newVersion(m *models.Model, number int, c *Config) (v *version, err error) {
	if err := m.Net.MoveTo(c.Device); err != nil {
		return nil, err
	}
	v = &version{number: number, model: m, input: m.Net.Input(), rowSize: graph.Size(m.Net.Input()), classes: m.Architecture.Classes, maxBatch: cmp.Or(max(c.MaxBatch, 0), 32)}
	for class := range v.classes {
		v.labels = append(v.labels, string(appendString(nil, m.Label(class))))
	}
	cores, flops := runtime.GOMAXPROCS(0), m.Net.Flops()
	workers, threads := cores, 1
	if flops < tinyFlops || flops > largeFlops {
		workers = (cores-1)/coresEach + 1
	}
	if flops > largeFlops {
		v.maxBatch, threads = cmp.Or(max(c.MaxBatch, 0), 8), cores/workers
	}
	for len(v.idle) < workers && err == nil {
		w := &worker{input: make([]float32, v.maxBatch*v.rowSize), output: make([]float32, v.maxBatch*v.classes)}
		v.idle = append(v.idle, w)
		if w.many, err = w.compile(v, v.maxBatch, threads); err == nil && flops < tinyFlops {
			w.few, err = w.compile(v, fewRows, threads)
		}
	}
	if err != nil {
		v.retire()
		return nil, err
	}
	return v, nil
}

func (w *worker) compile(v *version, rows, threads int) (*nn.Inference, error) {
	plan, err := v.model.Net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: threads})
	if err != nil {
		return nil, err
	}
	if err = plan.Run(w.output, w.input[:v.rowSize]); err == nil && !scores.Finite(w.output[:v.classes]) {
		err = errNotFinite
	}
	return plan, err
}

// retire frees a version that can get no new requests, once it has answered those it has.
func (v *version) retire() {
	if v == nil {
		return
	}
	v.requests.Wait()
	for _, w := range v.idle {
		for _, plan := range slices.DeleteFunc([]*nn.Inference{w.few, w.many}, func(p *nn.Inference) bool { return p == nil }) {
			plan.Close()
		}
	}
}
