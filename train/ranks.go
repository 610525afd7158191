package train

import (
	"context"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// ranks connects a plan to a group. Each rank's gradients are already divided by the rows of the whole batch,
// so their plain sum is right however unevenly the batch splits.
type ranks struct {
	ctx   context.Context // of the call under way
	group *dist.Group     // nil for a lone process
}

func sum[T tensor.Element](r *ranks, x []T) error {
	if r.group == nil {
		return nil
	}
	return dist.AllReduce(r.ctx, r.group, x, dist.Sum)
}

func (r *ranks) SumGradients(bucket []float32) error { return sum(r, bucket) }

func (r *ranks) Sum(x []float64) error { return sum(r, x) }

// Wait has nothing to wait for, since SumGradients returns only with the sum.
func (r *ranks) Wait() error { return nil }

// loader returns a loader of this rank's share of each batch.
func (r *ranks) loader(m *models.Model, d data.Dataset[data.Example], batchSize int) data.Loader {
	l := data.Loader{Dataset: d, Preprocess: m.Preprocess, BatchSize: min(batchSize, d.Len()), Ranks: 1}
	if r.group != nil {
		l.Rank, l.Ranks = r.group.Rank(), r.group.Size()
	}
	return l
}

// broadcast gives every rank the weights of rank 0.
func (r *ranks) broadcast(net *nn.Net) error {
	if r.group == nil {
		return nil
	}
	weights, err := eachWeight(net, func(_ string, values []float32) error { return dist.Broadcast(r.ctx, r.group, values, 0) })
	if err != nil {
		return err
	}
	return net.SetWeights(weights)
}

// eachWeight visits a copy of the weights in order of name, and returns it.
func eachWeight(net *nn.Net, visit func(name string, values []float32) error) (map[string]tensor.Tensor, error) {
	weights, err := net.Weights()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		if values, err := tensor.Values[float32](weights[name]); err != nil { // a count of batches
			continue
		} else if err := visit(name, values); err != nil {
			return nil, err
		}
	}
	return weights, nil
}
