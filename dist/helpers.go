package dist

import (
	"context"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/tensor"
)

// BroadcastTensor returns the root's t: to the root itself, and to the others a copy.
// Only the root supplies t; the others learn its type and shape.
func BroadcastTensor(ctx context.Context, g *Group, t tensor.Tensor, root int) (tensor.Tensor, error) {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	return g.comm.BroadcastTensor(ctx, t, root)
}

// ScatterRows cuts the root's t along its first dimension, and returns a copy of this rank's run of
// rows. The last ranks get the longer runs: 10 rows over 4 are 2, 2, 3, 3. A run may be empty.
// Only the root supplies t; the others learn its type and shape.
func ScatterRows(ctx context.Context, g *Group, t tensor.Tensor, root int) (tensor.Tensor, error) {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	return g.comm.ScatterRows(ctx, t, root)
}

// GatherRows joins every rank's t along the first dimension, in rank order. The tensors may differ
// only in their number of rows. The root gets the result, and the others the zero Tensor.
func GatherRows(ctx context.Context, g *Group, t tensor.Tensor, root int) (tensor.Tensor, error) {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	return g.comm.GatherRows(ctx, t, root)
}

// WeightedAverage replaces each array with its average over the ranks, in which this rank counts by weight.
// For gradients, that is the number of samples behind them. The values of a rank with weight 0 are ignored.
func WeightedAverage[T float32 | float64](ctx context.Context, g *Group, weight float64, arrays ...[]T) error {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()

	total, err := g.totalWeight(ctx, weight, len(arrays))
	if err != nil {
		return err
	}
	share := T(weight / total)
	for _, x := range arrays {
		if weight == 0 {
			clear(x) // multiplying by 0 would keep a NaN
		}
		for i := range x {
			x[i] *= share
		}
		if err := allReduce(ctx, g, x, Sum); err != nil {
			return err
		}
	}
	return nil
}

// totalWeight returns the sum of all ranks' weights in a WeightedAverage. The same all-reduce tells every rank if any
// gave a bad weight or another number of arrays, so all return an error and the group stays whole. g.mu must be held.
func (g *Group) totalWeight(ctx context.Context, weight float64, arrays int) (float64, error) {
	// The indices of g.sums.
	const (
		weights = iota
		badWeights
		counts
		squaredCounts
	)
	count := float64(arrays)
	sums := &g.sums
	*sums = [4]float64{counts: count, squaredCounts: count * count}
	if weight >= 0 && weight <= math.MaxFloat32 {
		sums[weights] = weight
	} else {
		sums[badWeights] = 1
	}
	if err := allReduce(ctx, g, sums[:], Sum); err != nil {
		return 0, err
	}

	if sums[badWeights] > 0 || sums[weights] == 0 {
		const expected = "finite weights, none negative and not all zero"
		return 0, fmt.Errorf("dist: WeightedAverage: expected %s; rank %d has %v", expected, g.Rank(), weight)
	}
	// The counts are all equal exactly if their variance is 0.
	size := float64(g.Size())
	if sums[counts]*sums[counts] != size*sums[squaredCounts] {
		return 0, fmt.Errorf("dist: ranks disagree on the arrays of WeightedAverage: rank %d has %v, and the mean is %v",
			g.Rank(), count, sums[counts]/size)
	}
	return sums[weights], nil
}

// Printf prints to standard output on rank 0, and does nothing on the others.
func (g *Group) Printf(format string, args ...any) {
	if g.Rank() == 0 {
		fmt.Printf(format, args...)
	}
}
