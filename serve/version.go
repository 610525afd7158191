package serve

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/scores"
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

	mu      sync.Mutex
	idle    []*worker
	waiting []*job
}

// A worker is plans, and room for a batch. It has no goroutine: a request that finds one idle runs it.
type worker struct {
	few, many     *nn.Inference // a small model's plan for many rows is slower on a few
	input, output []float32
	batch         []*job
}

const (
	fewRows = 3
	// largeInput is the size from which one image is enough work for several threads.
	largeInput, mostThreads = 3 * 64 * 64, 4
)

var errNotFinite = errors.New("the model's outputs are not finite")

// newVersion returns a version each of whose plans has answered once.
func newVersion(m *models.Model, number int, c *Config) (v *version, err error) {
	v = &version{number: number, model: m, input: m.Net.Input(), classes: m.Architecture.Classes, maxBatch: cmp.Or(c.MaxBatch, 32)}
	for class := range v.classes {
		v.labels = append(v.labels, string(appendString(nil, m.Label(class))))
	}
	cores, threads := runtime.GOMAXPROCS(0), 1
	if v.rowSize = graph.Size(v.input); v.rowSize >= largeInput {
		v.maxBatch, threads = cmp.Or(c.MaxBatch, 8), cores/((cores-1)/mostThreads+1)
	}
	for len(v.idle) < cores/threads && err == nil {
		w := &worker{input: make([]float32, v.maxBatch*v.rowSize), output: make([]float32, v.maxBatch*v.classes)}
		v.idle = append(v.idle, w)
		if w.many, err = w.compile(v, v.maxBatch, threads); err == nil && v.rowSize < largeInput {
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
