package dist

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/transport"
	"github.com/gaggle-ml/gaggle/tensor"
)

// AnyRank, as the source of a receive, accepts a message from whichever rank offers one first.
const AnyRank = transport.AnyRank

// Send gives x to a rank that receives the same type and length under the same tag. Messages with
// the same ranks and tag arrive in order, and apart from collectives.
//
// Nothing is buffered: Send waits for the receive. Ranks that send to each other should use [Isend].
func Send[T tensor.Element](ctx context.Context, g *Group, x []T, to, tag int) error {
	l, err := g.post(ctx, true, to, tag, tensor.DTypeOf[T](), bytesOf(x))
	if err == nil {
		_, err = l.Wait(ctx)
	}
	return err
}

// Recv fills x with the oldest message under tag from a rank, or from [AnyRank], and returns its sender.
func Recv[T tensor.Element](ctx context.Context, g *Group, x []T, from, tag int) (source int, err error) {
	l, err := g.post(ctx, false, from, tag, tensor.DTypeOf[T](), bytesOf(x))
	if err != nil {
		return AnyRank, err
	}
	return l.Wait(ctx)
}

// Isend starts a [Send], which proceeds by itself. Do not change x until the work is done.
func Isend[T tensor.Element](ctx context.Context, g *Group, x []T, to, tag int) *Work {
	return g.postWork(ctx, true, to, tag, tensor.DTypeOf[T](), bytesOf(x))
}

// Irecv starts a [Recv], which proceeds by itself. Leave x alone until the work is done.
func Irecv[T tensor.Element](ctx context.Context, g *Group, x []T, from, tag int) *Work {
	return g.postWork(ctx, false, from, tag, tensor.DTypeOf[T](), bytesOf(x))
}

func (g *Group) post(ctx context.Context, sending bool, rank, tag int, dtype tensor.DType, x []byte) (*transport.Letter, error) {
	what := "Recv"
	if sending {
		what = "Send"
	}
	if (rank < 0 || rank >= g.Size()) && (sending || rank != AnyRank) {
		return nil, fmt.Errorf("dist: %s: expected a rank from 0 to %d, found %d", what, g.Size()-1, rank)
	}
	if ctx.Err() != nil {
		return nil, g.mesh.Cancel(ctx, what)
	}
	return g.mesh.Post(sending, rank, tag, dtype, x), nil
}

func (g *Group) postWork(ctx context.Context, sending bool, rank, tag int, dtype tensor.DType, x []byte) *Work {
	w := newWork(g)
	l, err := g.post(ctx, sending, rank, tag, dtype, x)
	if err != nil {
		w.finish(AnyRank, err)
		return w
	}
	go func() {
		source, err := l.Wait(ctx)
		if sending {
			source = g.Rank()
		}
		w.finish(source, err)
	}()
	return w
}
