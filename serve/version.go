package serve

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// maxBatch is the most rows that a worker runs at once. A larger request takes several runs.
const maxBatch = 32

// A version is a loaded model, with a worker for each core.
type version struct {
	number   int
	folder   os.FileInfo
	model    *models.Model
	input    []int
	idle     chan *worker
	requests sync.WaitGroup
}

type worker struct {
	plan    *nn.Inference
	outputs []float32
}

// load returns a version that has been verified and has answered once.
func load(dir string, number int) (*version, error) {
	folder, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	m, err := models.Load(dir)
	if err == nil {
		err = m.Check()
	}
	if err != nil {
		return nil, err
	}
	v := &version{number: number, folder: folder, model: m, input: m.Net.Input(), idle: make(chan *worker, runtime.GOMAXPROCS(0))}
	for range cap(v.idle) {
		plan, err := m.Net.Inference(nn.PlanConfig{MaxBatch: maxBatch, Threads: 1})
		if err != nil {
			v.retire()
			return nil, err
		}
		v.idle <- &worker{plan, make([]float32, maxBatch*m.Architecture.Classes)}
	}
	return v, nil
}

// is reports whether v is the version in dir. The number alone does not tell, if the registry was made anew.
func (v *version) is(number int, dir string) bool {
	folder, err := os.Stat(dir)
	return number == v.number && (err != nil || folder.ModTime().Equal(v.folder.ModTime()))
}

var errNotFinite = errors.New("the model's outputs are not finite")

func (v *version) classify(ctx context.Context, images []float32) ([]int, error) {
	var w *worker
	select {
	case w = <-v.idle:
		defer func() { v.idle <- w }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	size, classes := graph.Size(v.input), v.model.Architecture.Classes
	result := make([]int, 0, len(images)/size)
	for len(images) > 0 {
		rows := min(maxBatch, len(images)/size)
		if err := w.plan.Run(w.outputs, images[:rows*size]); err != nil {
			return nil, err
		}
		if !scores.Finite(w.outputs[:rows*classes]) {
			return nil, errNotFinite
		}
		for row := range rows {
			result = append(result, scores.Best(w.outputs[row*classes:][:classes]))
		}
		images = images[rows*size:]
	}
	return result, nil
}

// retire frees a version that can get no new requests, once it has answered those it has.
func (v *version) retire() {
	if v == nil {
		return
	}
	v.requests.Wait()
	for range len(v.idle) {
		(<-v.idle).plan.Close()
	}
}
