package main

// #include "gaggle.h"
import "C"

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// A group is a dist.Group that the caller holds by a handle.
//
// Python runs signal handlers only on its main thread, and only when that thread asks. So while the main thread waits
// in a collective, package dist calls back to it now and then, through interrupt. A handler may then call this
// library from within that callback. But a group runs one collective at a time, and the interrupted one cannot end
// until the handler returns. To avoid a deadlock, a collective that is called from a handler is refused, and closing
// the group is left to a goroutine.
type group struct {
	*dist.Group
	interrupt   pollContext
	lastStarted atomic.Pointer[dist.Work] // the latest collective that was started in the background
}

var errInSignalHandler = errors.New("a signal handler cannot call a collective of the group that it interrupted")

func newGroup(distGroup *dist.Group) *group {
	g := &group{Group: distGroup}
	g.interrupt.Context, g.interrupt.cancel = context.WithCancelCause(context.Background())
	return g
}

// lookupGroup returns the group that a handle names. A handle that names none is taken for a closed group's.
func lookupGroup(h C.gaggle_handle) (*group, error) {
	g, ok := lookup[*group](h)
	if !ok {
		return nil, transport.ErrClosed
	}
	return g, nil
}

// run runs a collective on the caller's thread. If poll is not nil, it is called while the collective waits.
func (g *group) run(r *C.gaggle_request, poll C.gaggle_poll) error {
	ctx := context.Background()
	if poll != nil {
		if g.interrupt.inSignalHandler() {
			return errInSignalHandler
		}
		g.interrupt.poll = poll
		ctx = &g.interrupt
		g.awaitStarted()
	}
	_, err := dispatch(ctx, g.Group, r, blocking)
	return err
}

// awaitStarted waits for the collectives in the background, and polls meanwhile. Package dist would wait for them
// too, but without polling. They run in order, so it is enough to wait for the last.
func (g *group) awaitStarted() {
	last := g.lastStarted.Swap(nil)
	if last == nil {
		return
	}
	for g.interrupt.Err() == nil {
		select {
		case <-last.Done():
			return
		case <-time.After(transport.PollEvery):
			g.interrupt.Poll()
		}
	}
}

// start starts a collective, a send or a receive in the background.
func (g *group) start(r *C.gaggle_request) *work {
	isCollective := r.call != C.GAGGLE_SEND && r.call != C.GAGGLE_RECV
	if isCollective && g.interrupt.inSignalHandler() {
		return failedWork(errInSignalHandler)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	started, err := dispatch(ctx, g.Group, r, background)
	if err != nil {
		cancel(nil)
		return failedWork(err)
	}
	if isCollective {
		g.lastStarted.Store(started)
	}

	return &work{
		cancel: cancel,
		done:   started.Done(),
		outcome: func() (outcome, error) {
			o := outcome{source: started.Source()}
			return o, started.Wait(context.Background())
		},
	}
}

// free closes the group.
func (g *group) free() {
	if g.interrupt.pollingThread.Load() != 0 {
		// Close waits for the interrupted collective, which waits for the signal handler to return.
		go func() { _ = g.Close() }()
		return
	}
	_ = g.Close()
}

// A pollContext is a [transport.Polled] context that ends when the caller's poll function says to give up. Only the
// thread that handles the caller's signals runs collectives with it.
type pollContext struct {
	context.Context
	cancel        context.CancelCauseFunc
	poll          C.gaggle_poll
	pollingThread atomic.Uintptr // that thread while it is inside poll, and otherwise 0
}

// Poll lets the caller run its signal handlers.
func (p *pollContext) Poll() {
	p.pollingThread.Store(uintptr(C.gaggle_thread()))
	defer p.pollingThread.Store(0)
	if C.gaggle_ask(p.poll) == 1 {
		p.cancel(errors.New("it was interrupted"))
	}
}

// inSignalHandler reports whether the current thread has called the library from inside poll.
func (p *pollContext) inSignalHandler() bool {
	thread := p.pollingThread.Load()
	return thread != 0 && thread == uintptr(C.gaggle_thread())
}
