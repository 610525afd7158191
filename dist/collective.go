package dist

import (
	"context"
	"unsafe"

	"github.com/gaggle-ml/gaggle/dist/internal/collective"
	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// AllReduce replaces x with the combination of every rank's x, element by element.
func AllReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) error {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	return allReduce(ctx, g, x, op)
}

// Reduce replaces the root's x with the combination of every rank's x. The other ranks' are left as they are.
func Reduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op, root int) error {
	return g.runInOrder(ctx, func() error { return reduceToRoot(ctx, g, x, op, root) })
}

// Broadcast copies the root's x into every other rank's.
func Broadcast[T tensor.Element](ctx context.Context, g *Group, x []T, root int) error {
	return g.runInOrder(ctx, func() error { return broadcast(ctx, g, x, root) })
}

// AllGather copies rank r's src into every rank's dst[r]. src may be this rank's own piece of dst.
//
// Here and in the other calls that take a [][]T, there is one piece for each rank. Pieces may differ in length,
// and be empty, but a piece's sender and receiver must agree on its length. [Split] cuts a slice into pieces.
func AllGather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T) error {
	return g.runInOrder(ctx, func() error { return allGather(ctx, g, dst, src) })
}

// Gather copies rank r's src into the root's dst[r]. The other ranks' dst is ignored.
func Gather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T, root int) error {
	return g.runInOrder(ctx, func() error { return gather(ctx, g, dst, src, root) })
}

// Scatter copies the root's src[r] into rank r's dst. The other ranks' src is ignored.
func Scatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, root int) error {
	return g.runInOrder(ctx, func() error { return scatter(ctx, g, dst, src, root) })
}

// ReduceScatter sets rank r's dst to the combination of every rank's src[r].
// dst may be this rank's own piece of src, and the other pieces are left as they are.
func ReduceScatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, op Op) error {
	return g.runInOrder(ctx, func() error { return reduceScatter(ctx, g, dst, src, op) })
}

// AllToAll copies rank a's src[b] into rank b's dst[a]. dst and src must not overlap.
func AllToAll[T tensor.Element](ctx context.Context, g *Group, dst, src [][]T) error {
	return g.runInOrder(ctx, func() error { return allToAll(ctx, g, dst, src) })
}

// Split cuts x into n pieces that share its memory. The last are the longer: 10 elements give 2, 2, 3 and 3.
func Split[T any](x []T, n int) [][]T {
	pieces := make([][]T, max(n, 0))
	for i := range pieces {
		start, end := collective.PartBounds(len(x), i, n)
		pieces[i] = x[start:end:end]
	}
	return pieces
}

// The functions below serve both the blocking and the asynchronous calls. g.mu must be held.
// They clear g.dst and g.src afterwards, so that the group does not keep the caller's memory alive.

func allReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) error {
	return g.comm.AllReduce(ctx, bytesOf(x), tensor.DTypeOf[T](), reduce.Op(op))
}

func reduceToRoot[T tensor.Element](ctx context.Context, g *Group, x []T, op Op, root int) error {
	return g.comm.Reduce(ctx, bytesOf(x), tensor.DTypeOf[T](), reduce.Op(op), root)
}

func broadcast[T tensor.Element](ctx context.Context, g *Group, x []T, root int) error {
	return g.comm.Broadcast(ctx, bytesOf(x), tensor.DTypeOf[T](), root)
}

func allGather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T) error {
	defer clear(g.dst)
	return g.comm.AllGather(ctx, piecesOf(g.dst, dst), bytesOf(src), tensor.DTypeOf[T]())
}

func gather[T tensor.Element](ctx context.Context, g *Group, dst [][]T, src []T, root int) error {
	defer clear(g.dst)
	return g.comm.Gather(ctx, piecesOf(g.dst, dst), bytesOf(src), tensor.DTypeOf[T](), root)
}

func scatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, root int) error {
	defer clear(g.src)
	return g.comm.Scatter(ctx, bytesOf(dst), piecesOf(g.src, src), tensor.DTypeOf[T](), root)
}

func reduceScatter[T tensor.Element](ctx context.Context, g *Group, dst []T, src [][]T, op Op) error {
	defer clear(g.src)
	return g.comm.ReduceScatter(ctx, bytesOf(dst), piecesOf(g.src, src), tensor.DTypeOf[T](), reduce.Op(op))
}

func allToAll[T tensor.Element](ctx context.Context, g *Group, dst, src [][]T) error {
	defer clear(g.dst)
	defer clear(g.src)
	return g.comm.AllToAll(ctx, piecesOf(g.dst, dst), piecesOf(g.src, src), tensor.DTypeOf[T]())
}

// piecesOf returns the memory of each piece as bytes. It builds the list in buffer, to spare an allocation.
func piecesOf[T tensor.Element](buffer [][]byte, pieces [][]T) [][]byte {
	buffer = buffer[:0]
	for _, piece := range pieces {
		buffer = append(buffer, bytesOf(piece))
	}
	return buffer
}

// bytesOf returns x's memory as bytes.
func bytesOf[T tensor.Element](x []T) []byte {
	first := unsafe.SliceData(x)
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), uintptr(len(x))*unsafe.Sizeof(*first))
}
