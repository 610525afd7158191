package dist

import "context"

// A Work is a call that proceeds in the background, under the context that started it and the
// group's timeout. It completes whether or not anyone waits.
type Work struct {
	group *Group
	done  chan struct{}

	// These are set before done is closed.
	source int
	err    error
}

func newWork(g *Group) *Work { return &Work{group: g, done: make(chan struct{})} }

func (w *Work) finish(source int, err error) {
	w.source = source
	w.err = err
	close(w.done)
}

// Done returns a channel that is closed once the work has ended and its buffer is free.
func (w *Work) Done() <-chan struct{} { return w.done }

func (w *Work) isDone() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Wait returns the work's error once it is done. If ctx ends first, Wait breaks the group.
func (w *Work) Wait(ctx context.Context) error {
	select {
	case <-w.done:
	case <-ctx.Done():
		if !w.isDone() {
			err := w.group.mesh.Cancel(ctx, "waiting for a call in the background")
			<-w.done // the broken group ends the work, and only then is its buffer free
			return err
		}
	}
	return w.err
}

// Source returns the rank that sent the message. It is [AnyRank] until the work has succeeded,
// and for a collective.
func (w *Work) Source() int {
	if !w.isDone() || w.err != nil {
		return AnyRank
	}
	return w.source
}
