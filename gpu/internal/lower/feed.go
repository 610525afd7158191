package lower

import (
	"cmp"
	"sync"

	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A feed brings batches for training to the device.
type feed struct {
	input, rows, total    *array
	labels, targets, keys *array // each is nil unless the program reads it

	next     *array
	nextFrom []float32 // what next holds; nil if nothing

	floats padding[float32]
	words  padding[uint64]
	ints   []int32
}

func (d *device) newFeed(g *graph.Graph, maxRows int) feed {
	dims := batchOf(maxRows, g.Nodes[0])
	f := feed{input: d.array(dtypes.Float32, dims...), next: d.array(dtypes.Float32, dims...), rows: d.array(dtypes.Float32), total: d.array(dtypes.Float32)}
	for _, n := range g.Nodes {
		switch n.Op {
		case graph.CrossEntropy, graph.NLL:
			f.labels, f.ints = d.array(dtypes.Int32, maxRows), make([]int32, maxRows)
		case graph.MSE:
			f.targets = d.array(dtypes.Float32, batchOf(maxRows, n)...)
		case graph.Dropout:
			f.keys = d.array(dtypes.Uint64, maxRows)
		}
	}
	return f
}

func (f *feed) load(b executor.Batch) (err error) {
	if len(b.Input) > 0 && len(b.Input) == len(f.nextFrom) && &b.Input[0] == &f.nextFrom[0] {
		f.input.set(f.next.take())
	} else {
		err = f.uploadPadded(f.input, b.Input)
	}
	f.nextFrom = nil
	if f.targets != nil {
		err = cmp.Or(err, f.uploadPadded(f.targets, b.Targets))
	} else {
		convert(f.ints, b.Labels)
		err = cmp.Or(err, f.labels.upload(f.ints))
	}
	if f.keys != nil {
		err = cmp.Or(err, f.keys.upload(f.words.extend(b.Keys, f.keys.shape.Size())))
	}
	return cmp.Or(err, f.rows.upload([]float32{float32(b.Rows)}), f.total.upload([]float32{float32(max(b.Total, 1))}))
}

func (f *feed) uploadPadded(a *array, x []float32) error {
	return a.upload(f.floats.extend(x, a.shape.Size()))
}

// prefetch begins to upload the next batch's input. If that fails, load tries again, and reports it.
func (f *feed) prefetch(input []float32) (wait func()) {
	var uploading sync.WaitGroup
	if len(input) > 0 && len(input) <= f.next.shape.Size() {
		uploading.Go(func() {
			if f.uploadPadded(f.next, input) == nil {
				f.nextFrom = input
			}
		})
	}
	return uploading.Wait
}
