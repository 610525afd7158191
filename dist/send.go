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
	msg, err := post(ctx, g, sendEnd, x, to, tag)
	if err != nil {
		return err
	}
	_, err = msg.Wait(ctx)
	return err
}

// Recv fills x with the oldest message under tag from a rank, or from [AnyRank], and returns its sender.
func Recv[T tensor.Element](ctx context.Context, g *Group, x []T, from, tag int) (source int, err error) {
	msg, err := post(ctx, g, recvEnd, x, from, tag)
	if err != nil {
		return AnyRank, err
	}
	return msg.Wait(ctx)
}

// Isend starts a [Send], which proceeds by itself. Do not change x until the work is done.
func Isend[T tensor.Element](ctx context.Context, g *Group, x []T, to, tag int) *Work {
	return postAsync(ctx, g, sendEnd, x, to, tag)
}

// Irecv starts a [Recv], which proceeds by itself. Leave x alone until the work is done.
func Irecv[T tensor.Element](ctx context.Context, g *Group, x []T, from, tag int) *Work {
	return postAsync(ctx, g, recvEnd, x, from, tag)
}

// An end is one end of a message. Its value is the name of the call, for errors.
type end string

const (
	sendEnd end = "Send"
	recvEnd end = "Recv"
)

// post checks the other rank and ctx, and starts to send or receive x.
func post[T tensor.Element](ctx context.Context, g *Group, e end, x []T, rank, tag int) (*transport.Message, error) {
	inGroup := 0 <= rank && rank < g.Size()
	fromAny := e == recvEnd && rank == AnyRank
	if !inGroup && !fromAny {
		return nil, fmt.Errorf("dist: %s: expected a rank from 0 to %d, found %d", e, g.Size()-1, rank)
	}
	if ctx.Err() != nil {
		return nil, g.mesh.Cancel(ctx, string(e))
	}
	return g.mesh.Post(e == sendEnd, rank, tag, tensor.DTypeOf[T](), bytesOf(x)), nil
}

// postAsync posts before it returns, so that messages match in the order of their calls, and waits in the background.
func postAsync[T tensor.Element](ctx context.Context, g *Group, e end, x []T, rank, tag int) *Work {
	w := newWork(g)
	msg, err := post(ctx, g, e, x, rank, tag)
	if err != nil {
		w.finish(AnyRank, err)
		return w
	}
	go func() {
		source, err := msg.Wait(ctx)
		if e == sendEnd {
			source = g.Rank()
		}
		w.finish(source, err)
	}()
	return w
}
