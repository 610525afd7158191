package dist

import (
	"context"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/collective"
	"github.com/gaggle-ml/gaggle/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An Op is a way to combine the elements of several ranks. Integers wrap around.
type Op uint8

// The reductions.
const (
	Sum     = Op(reduce.Sum)     // of bools, whether any is true
	Product = Op(reduce.Product) // of bools, whether all are true
	Min     = Op(reduce.Min)     // NaN if any element is
	Max     = Op(reduce.Max)     // NaN if any element is
	Avg     = Op(reduce.Avg)     // the sum over the group's size, truncated for integers; not of bools
	And     = Op(reduce.And)     // bitwise, of integers and bools
	Or      = Op(reduce.Or)      // bitwise, of integers and bools
	Xor     = Op(reduce.Xor)     // bitwise, of integers and bools
)

// String returns a name such as "sum".
func (op Op) String() string { return reduce.Op(op).String() }

// An Algorithm is a way to run an all-reduce. They differ in speed and in rounding.
type Algorithm uint8

// The algorithms.
const (
	// Auto sends a short array with the header that opens the call, and is Direct for a long one.
	Auto = Algorithm(collective.Auto)
	// Direct gives each rank of a host one part to reduce, and then runs a ring over the hosts.
	Direct = Algorithm(collective.Direct)
	// Ring passes each part around all of the ranks.
	Ring = Algorithm(collective.Ring)
)

// String returns a name such as "ring".
func (a Algorithm) String() string { return collective.Algorithm(a).String() }

// AllReduce replaces x with the combination of every rank's x, element by element.
func AllReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) error {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return g.comm.AllReduce(ctx, bytesOf(x), tensor.DTypeOf[T](), reduce.Op(op))
}

// IallReduce starts an [AllReduce], which proceeds by itself. Leave x alone until the work is done.
func IallReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) *Work {
	return g.start(ctx, func() error { return g.comm.AllReduce(ctx, bytesOf(x), tensor.DTypeOf[T](), reduce.Op(op)) })
}

// Broadcast copies the root's x into every other rank's.
func Broadcast[T tensor.Element](ctx context.Context, g *Group, x []T, root int) error {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return g.comm.Broadcast(ctx, bytesOf(x), tensor.DTypeOf[T](), root)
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

func bytesOf[T tensor.Element](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), uintptr(len(x))*unsafe.Sizeof(*new(T)))
}
