package serve

import (
	"errors"
	"runtime"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A version is a model that is ready to serve, with its workers and the jobs that wait for them.
type version struct {
	number     int
	model      *models.Model
	inputShape []int    // of one image
	rowSize    int      // the numbers in one image
	classes    int      // the scores for one image
	jsonLabels []string // each class's label as a JSON string
	maxBatch   int      // in images

	requests sync.WaitGroup // the users of this version, which retire waits for

	mu             sync.Mutex
	idle           []*worker
	waiting        []*job // oldest first; empty while any worker is idle
	sweepScheduled bool
}

// A worker is what it takes to compute one batch: compiled plans, and buffers.
// It has no goroutine: the request that holds it runs it.
type worker struct {
	plan          *nn.Inference // for up to maxBatch rows
	smallPlan     *nn.Inference // for up to smallBatch rows; nil but for a tiny model, where it is faster than plan
	input, output []float32     // room for maxBatch rows
	batch         []*job        // the jobs that it is computing, the leader first
}

const (
	smallBatch = 3 // the most rows for a worker's smallPlan

	// A model is tiny below, and large above, these numbers of operations for one image.
	tinyFlops  = 1e6
	largeFlops = 2e8

	coresPerWorker = 4 // for a tiny or a large model
)

// sizeWorkers returns how many workers a model gets, the threads of each, and the default for Config.MaxBatch.
func sizeWorkers(m *models.Model) (workers, threads, maxBatch int) {
	cores := runtime.GOMAXPROCS(0)
	fewWorkers := (cores + coresPerWorker - 1) / coresPerWorker
	switch flops := m.Net.Flops(); {
	case flops < tinyFlops:
		// It takes less time than the HTTP around it. With few workers, its batches fill.
		return fewWorkers, 1, 32
	case flops > largeFlops:
		// Even one image has work for several threads.
		return fewWorkers, cores / fewWorkers, 8
	}
	return cores, 1, 32
}

var errNotFinite = errors.New("the model's outputs are not finite")

// newVersion moves a model to the configured device, and compiles and warms up its workers.
func newVersion(m *models.Model, number int, c *Config) (*version, error) {
	if err := m.Net.MoveTo(c.Device); err != nil {
		return nil, err
	}
	workers, threads, maxBatch := sizeWorkers(m)
	if c.MaxBatch > 0 {
		maxBatch = c.MaxBatch
	}

	v := &version{
		number:     number,
		model:      m,
		inputShape: m.Net.Input(),
		rowSize:    graph.Size(m.Net.Input()),
		classes:    m.Architecture.Classes,
		maxBatch:   maxBatch,
	}
	for class := range v.classes {
		v.jsonLabels = append(v.jsonLabels, jsonString(m.Label(class)))
	}
	for range workers {
		if err := v.addWorker(threads); err != nil {
			v.retire()
			return nil, err
		}
	}
	return v, nil
}

// addWorker adds an idle worker. After an error the worker is incomplete, and retire frees the plans that it has.
func (v *version) addWorker(threads int) error {
	w := &worker{
		input:  make([]float32, v.maxBatch*v.rowSize),
		output: make([]float32, v.maxBatch*v.classes),
	}
	v.idle = append(v.idle, w)

	var err error
	w.plan, err = v.compile(w, v.maxBatch, threads)
	if err != nil {
		return err
	}
	if v.model.Net.Flops() < tinyFlops {
		w.smallPlan, err = v.compile(w, smallBatch, threads)
	}
	return err
}

// compile returns a plan for up to a number of rows. It runs the plan once in the worker's buffers, on an image of
// zeros, to warm it up and to refuse a model whose outputs are not finite.
func (v *version) compile(w *worker, rows, threads int) (*nn.Inference, error) {
	plan, err := v.model.Net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: threads})
	if err != nil {
		return nil, err
	}
	if err := plan.Run(w.output, w.input[:v.rowSize]); err != nil {
		plan.Close()
		return nil, err
	}
	if !scores.Finite(w.output[:v.classes]) {
		plan.Close()
		return nil, errNotFinite
	}
	return plan, nil
}

// maxRequestRows returns the most images that one request may hold.
func (v *version) maxRequestRows() int { return max(1, maxNumbers/v.rowSize) }

// retire waits for a version's requests to be answered, and frees its plans. The version must not be live.
func (v *version) retire() {
	v.requests.Wait() // after which every worker is idle
	for _, w := range v.idle {
		if w.smallPlan != nil {
			w.smallPlan.Close()
		}
		if w.plan != nil {
			w.plan.Close()
		}
	}
}
