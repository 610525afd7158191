package serve

import (
	"errors"
	"log"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/serve/internal/drift"
)

// A version is a model that is ready to serve, with its workers and the jobs that wait for them.
type version struct {
	signature
	number     int
	model      *models.Model
	jsonLabels []string // each class's label as a JSON string
	maxBatch   int      // in rows
	log        *log.Logger
	answers    drift.Window // a classifier's latest

	requests sync.WaitGroup // the users of this version, which retire waits for

	mu             sync.Mutex
	idle           []*worker
	waiting        []*job // oldest first; empty while any worker is idle
	sweepScheduled bool
}

const (
	// A model is tiny below, and large above, these numbers of operations for one row.
	tinyFlops  = 1e6
	largeFlops = 2e8

	coresPerWorker = 4 // for a tiny or a large model
)

// sizeWorkers returns how many workers a model gets, the threads of each, and the default for Config.MaxBatch.
func sizeWorkers(m *models.Model) (workers, threads, maxBatch int) {
	cores := cores()
	fewWorkers := (cores + coresPerWorker - 1) / coresPerWorker
	switch flops := rowFlops(m); {
	case flops < tinyFlops:
		// It takes less time than the HTTP around it. With few workers, its batches fill.
		return fewWorkers, 1, 32
	case flops > largeFlops:
		// Even one row has work for several threads.
		return fewWorkers, cores / fewWorkers, 8
	}
	return cores, 1, 32
}

// rowFlops returns the operations for one row. If its sizes are free, the guess is that it uses each weight 100 times,
// as a short text or a small image would.
func rowFlops(m *models.Model) (flops int) {
	if flops = m.Net.Flops(); flops > 0 {
		return flops
	}
	for _, p := range link.Graph(m.Net).Params {
		flops += 2 * 100 * graph.Size(p.Shape)
	}
	return flops
}

var errNotFinite = errors.New("the model's outputs are not finite")

// newVersion moves a model to the configured device, and compiles and warms up its workers.
func newVersion(m *models.Model, number int, c *Config) (*version, error) {
	if !link.StaysOnCPU(m.Net) {
		if err := m.Net.MoveTo(c.Device); err != nil {
			return nil, err
		}
	}
	workers, threads, maxBatch := sizeWorkers(m)
	if c.MaxBatch > 0 {
		maxBatch = c.MaxBatch
	}

	v := &version{signature: signatureOf(m), number: number, model: m, maxBatch: maxBatch, log: c.logger()}
	for class := range max(v.classes, m.ClassCount()) {
		v.jsonLabels = append(v.jsonLabels, jsonString(m.Label(class)))
	}
	for range workers {
		w := &worker{v: v, threads: threads}
		v.idle = append(v.idle, w)
		if err := w.warmUp(); err != nil {
			v.retire()
			return nil, err
		}
	}
	return v, nil
}

// retire waits for a version's requests to be answered, and frees its plans. The version must not be live.
func (v *version) retire() {
	v.requests.Wait() // after which every worker is idle
	for _, w := range v.idle {
		w.close()
	}
}
