package lower

import (
	"sync"

	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A feed uploads batches for training, padded to the largest batch.
type feed struct {
	inputs                []*array
	rows                  *array // a scalar: the real rows of this batch
	shares                *array // of each row in the step's loss: its weight over the rows of the whole step
	labels, targets, keys *array // each is nil unless the program reads it

	next     *array    // the prefetched first input
	nextFrom []float32 // the slice that next came from; nil if it holds nothing

	bytePad    padBuffer[byte]
	floatPad   padBuffer[float32]
	keyPad     padBuffer[uint64]
	hostLabels []int32
	hostShares []float32
}

// newFeed returns a feed with the arrays that a program reads.
func (d *device) newFeed(g *graph.Graph, maxRows int) feed {
	f := feed{
		next:       d.array(dtypes.Float32, batchOf(maxRows, g.Inputs[0].Node)...),
		rows:       d.array(dtypes.Float32),
		shares:     d.array(dtypes.Float32, maxRows),
		hostShares: make([]float32, maxRows),
	}
	for _, p := range g.Inputs {
		f.inputs = append(f.inputs, d.array(deviceTypes[p.Node.DType], batchOf(maxRows, p.Node)...))
	}
	for _, n := range g.Nodes {
		switch n.Op {
		case graph.CrossEntropy, graph.NLL:
			f.labels = d.array(dtypes.Int32, maxRows)
			f.hostLabels = make([]int32, maxRows)
		case graph.MSE, graph.BCE:
			f.targets = d.array(dtypes.Float32, maxRows, graph.Size(n.Shape))
		case graph.Dropout:
			f.keys = d.array(dtypes.Uint64, maxRows)
		}
	}
	return f
}

// load puts a batch on the device.
func (f *feed) load(b executor.Batch) error {
	if err := f.loadInputs(b.Inputs); err != nil {
		return err
	}
	if err := f.loadTargets(b); err != nil {
		return err
	}
	if f.keys != nil {
		if err := f.keys.upload(f.keyPad.extend(b.Keys, f.keys.shape.Size())); err != nil {
			return err
		}
	}
	if err := f.rows.upload([]float32{float32(b.Rows)}); err != nil {
		return err
	}
	for row := range b.Rows {
		f.hostShares[row] = b.Weight(row) / float32(b.Total)
	}
	return f.shares.upload(f.hostShares)
}

// loadInputs uploads the inputs, unless the only one is the very slice that was prefetched.
func (f *feed) loadInputs(inputs [][]byte) error {
	first := executor.Floats(inputs[0])
	prefetched := len(first) > 0 && len(first) == len(f.nextFrom) && &first[0] == &f.nextFrom[0]
	f.nextFrom = nil
	if prefetched {
		f.inputs[0].set(f.next.take())
		return nil
	}
	for i, a := range f.inputs {
		if err := a.upload(flat(a.shape.DType, f.bytePad.extend(inputs[i], a.bytes()))); err != nil {
			return err
		}
	}
	return nil
}

// loadTargets uploads a batch's targets or its labels, whichever the loss reads.
func (f *feed) loadTargets(b executor.Batch) error {
	if f.targets != nil {
		return f.uploadPadded(f.targets, b.Targets)
	}
	convert(f.hostLabels, b.Labels)
	return f.labels.upload(f.hostLabels)
}

func (f *feed) uploadPadded(a *array, x []float32) error {
	return a.upload(f.floatPad.extend(x, a.shape.Size()))
}

// prefetch begins to upload the next batch's input. If that fails, load tries again, and reports it.
// The caller must wait before it calls another of the feed's methods.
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
