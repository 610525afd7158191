package dist

import (
	"context"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Ibarrier starts a [Group.Barrier]. Like each call that begins with I, it returns at once, takes its place in the
// order of calls, and proceeds by itself.
func (g *Group) Ibarrier(ctx context.Context) *Work {
	return g.startInOrder(ctx, func() error { return g.comm.Barrier(ctx) })
}

// IallReduce starts an [AllReduce]. Leave its slices alone until the work is done.
func IallReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) *Work {
	return g.startInOrder(ctx, func() error { return allReduce(ctx, g, x, op) })
}

// Ireduce starts a [Reduce]. Leave its slices alone until the work is done.
func Ireduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op, root int) *Work {
	return g.startInOrder(ctx, func() error { return reduceToRoot(ctx, g, x, op, root) })
}

// Ibroadcast starts a [Broadcast]. Leave its slices alone until the work is done.
func Ibroadcast[T tensor.Element](ctx context.Context, g *Group, x []T, root int) *Work {
	return g.startInOrder(ctx, func() error { return broadcast(ctx, g, x, root) })
}

// IallGather starts an [AllGather]. Leave its slices alone until the work is done.
func IallGather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T) *Work {
	return g.startInOrder(ctx, func() error { return allGather(ctx, g, dst, src) })
}

// Igather starts a [Gather]. Leave its slices alone until the work is done.
func Igather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T, root int) *Work {
	return g.startInOrder(ctx, func() error { return gather(ctx, g, dst, src, root) })
}

// Iscatter starts a [Scatter]. Leave its slices alone until the work is done.
func Iscatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, root int) *Work {
	return g.startInOrder(ctx, func() error { return scatter(ctx, g, dst, src, root) })
}

// IreduceScatter starts a [ReduceScatter]. Leave its slices alone until the work is done.
func IreduceScatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, op Op) *Work {
	return g.startInOrder(ctx, func() error { return reduceScatter(ctx, g, dst, src, op) })
}

// IallToAll starts an [AllToAll]. Leave its slices alone until the work is done.
func IallToAll[T tensor.Element](ctx context.Context, g *Group, dst, src [][]T) *Work {
	return g.startInOrder(ctx, func() error { return allToAll(ctx, g, dst, src) })
}
