package main

// #include "gaggle.h"
import "C"

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// Unlike those of runtime/cgo, these handles can be used after they are freed, as a thread may do at exit.
var (
	handles    sync.Map
	lastHandle atomic.Int64
)

func newHandle(held any) C.gaggle_handle {
	h := C.gaggle_handle(lastHandle.Add(1))
	handles.Store(h, held)
	return h
}

func find[T any](h C.gaggle_handle) (T, bool) {
	held, _ := handles.Load(h)
	found, ok := held.(T)
	return found, ok
}

func findGroup(h C.gaggle_handle) (*group, error) {
	if g, ok := find[*group](h); ok {
		return g, nil
	}
	return nil, transport.ErrClosed
}

type group struct {
	*dist.Group
	polled polled
	last   atomic.Pointer[dist.Work] // the newest collective in the background
}

func newGroup(g *dist.Group) *group {
	held := &group{Group: g}
	held.polled.Context, held.polled.cancel = context.WithCancelCause(context.Background())
	return held
}

// polled is the [transport.Polled] context of the thread that handles the caller's signals.
type polled struct {
	context.Context
	cancel context.CancelCauseFunc
	poll   C.gaggle_poll
	asker  atomic.Uintptr // that thread, while it runs the caller's signal handlers and has the group's turn
}

var errInHandler = errors.New("a signal handler cannot call a collective of the group that it interrupted")

// inHandler tells whether a collective called now would wait for the one that its own thread has left.
func (p *polled) inHandler() bool {
	asker := p.asker.Load()
	return asker != 0 && asker == uintptr(C.gaggle_thread())
}

func (p *polled) Poll() {
	p.asker.Store(uintptr(C.gaggle_thread()))
	defer p.asker.Store(0)
	if C.gaggle_ask(p.poll) == 1 {
		p.cancel(errors.New("it was interrupted"))
	}
}

func (g *group) run(r *C.gaggle_request, poll C.gaggle_poll) error {
	ctx := context.Background()
	if poll != nil {
		if g.polled.inHandler() {
			return errInHandler
		}
		ctx, g.polled.poll = &g.polled, poll
		g.awaitBackground()
	}
	_, err := dispatch(ctx, g.Group, r, false)
	return err
}

// awaitBackground polls while earlier collectives run, as package dist would not.
func (g *group) awaitBackground() {
	for w := g.last.Swap(nil); w != nil && g.polled.Err() == nil; {
		select {
		case <-w.Done():
			return
		case <-time.After(transport.PollEvery):
			g.polled.Poll()
		}
	}
}

func (g *group) start(r *C.gaggle_request) *work {
	collective := r.call != C.GAGGLE_SEND && r.call != C.GAGGLE_RECV
	if collective && g.polled.inHandler() {
		return failed(errInHandler)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	started, err := dispatch(ctx, g.Group, r, true)
	if err != nil {
		cancel(nil)
		return failed(err)
	}
	if collective {
		g.last.Store(started)
	}
	return &work{cancel: cancel, done: started.Done(), outcome: func() (outcome, error) {
		return outcome{source: started.Source()}, started.Wait(context.Background())
	}}
}

func (g *group) free() {
	leave := func() { _ = g.Close() }
	if g.polled.asker.Load() != 0 {
		go leave() // it needs the turn, which the interrupted call gives up once the handler returns
	} else {
		leave()
	}
}
