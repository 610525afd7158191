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
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return g.comm.BroadcastTensor(ctx, t, root)
}

// ScatterRows cuts the root's t along its first dimension, and returns a copy of this rank's run of
// rows. The last ranks get the longer runs: 10 rows over 4 are 2, 2, 3, 3. A run may be empty.
// Only the root supplies t; the others learn its type and shape.
func ScatterRows(ctx context.Context, g *Group, t tensor.Tensor, root int) (tensor.Tensor, error) {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return g.comm.ScatterRows(ctx, t, root)
}

// GatherRows joins every rank's t along the first dimension, in rank order. The tensors may differ
// only in their number of rows. The root gets the result, and the others the zero Tensor.
func GatherRows(ctx context.Context, g *Group, t tensor.Tensor, root int) (tensor.Tensor, error) {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return g.comm.GatherRows(ctx, t, root)
}

// WeightedAverage replaces each array with its average over the ranks, in which this rank counts by weight.
// For gradients, that is the number of samples behind them. The values of a rank with weight 0 are ignored.
func WeightedAverage[T float32 | float64](ctx context.Context, g *Group, weight float64, arrays ...[]T) error {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	// Besides the total weight, every rank learns of a bad one, and whether all have as many arrays.
	valid, count := weight >= 0 && weight <= math.MaxFloat32, float64(len(arrays))
	g.sums = [4]float64{weight, 0, count, count * count}
	if !valid {
		g.sums[0], g.sums[1] = 0, 1
	}
	if err := allReduce(ctx, g, g.sums[:], Sum); err != nil {
		return err
	}
	switch total, size := g.sums[0], float64(g.Size()); {
	case g.sums[1] > 0 || total == 0:
		return fmt.Errorf("dist: WeightedAverage: expected finite weights, none negative and not all zero; rank %d has %v", g.Rank(), weight)
	case g.sums[2]*g.sums[2] != size*g.sums[3]:
		return fmt.Errorf("dist: ranks disagree on the arrays of WeightedAverage: rank %d has %v, and the mean is %v", g.Rank(), count, g.sums[2]/size)
	}
	share := T(weight / g.sums[0])
	for _, x := range arrays {
		if weight == 0 {
			clear(x)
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

// Printf prints to standard output on rank 0, and does nothing on the others.
func (g *Group) Printf(format string, args ...any) {
	if g.Rank() == 0 {
		fmt.Printf(format, args...)
	}
}
