package main

// #include "gaggle.h"
import "C"

import (
	"context"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A work is a call in the background.
type work struct {
	cancel  context.CancelCauseFunc
	done    <-chan struct{}
	outcome func() (outcome, error) // once done
	store   relay

	mu     sync.Mutex
	state  C.int
	result C.gaggle_result
	pins   runtime.Pinner // of what results point to
}

type outcome struct {
	source int
	group  *dist.Group
	array  tensor.Tensor
}

func goWork(f func(context.Context) (outcome, error)) *work {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	var o outcome
	var err error
	go func() {
		defer close(done)
		o, err = f(ctx)
	}()
	return &work{cancel: cancel, done: done, outcome: func() (outcome, error) { return o, err }}
}

func goWith(h C.gaggle_handle, f func(context.Context, *group) (outcome, error)) C.gaggle_handle {
	g, err := findGroup(h)
	if err == nil && g.polled.inHandler() {
		err = errInHandler
	}
	if err != nil {
		return failed(err).handle()
	}
	return goWork(func(ctx context.Context) (outcome, error) { return f(ctx, g) }).handle()
}

func failed(err error) *work {
	return goWork(func(context.Context) (outcome, error) { return outcome{}, err })
}

func (w *work) handle() C.gaggle_handle { return newHandle(w) }

func (w *work) wait(limit time.Duration, result *C.gaggle_result) C.int {
	select {
	case <-w.done:
	default:
		select {
		case <-w.done:
		case q := <-w.store.questions:
			return w.ask(q, result)
		case <-time.After(limit):
			return C.GAGGLE_RUNNING
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == C.GAGGLE_RUNNING {
		w.finish()
	}
	*result = w.result
	return w.state
}

func (w *work) finish() {
	o, err := w.outcome()
	if err != nil {
		w.state, w.result.text = C.GAGGLE_FAILED, w.lendText(err.Error())
		return
	}
	w.state, w.result = C.GAGGLE_DONE, w.lendArray(o.array)
	w.result.rank = C.int64_t(o.source)
	if g := o.group; g != nil {
		w.result.group, w.result.rank, w.result.size = newHandle(newGroup(g)), C.int64_t(g.Rank()), C.int64_t(g.Size())
	}
}

func (w *work) ask(q question, result *C.gaggle_result) C.int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pins.Unpin() // the last question has been answered
	*result = w.lendArray(tensor.Of(q.value))
	if result.text = w.lendText(q.key); q.value == nil {
		return C.GAGGLE_STORE_GET
	}
	return C.GAGGLE_STORE_SET
}

func (w *work) lendText(text string) *C.char { return (*C.char)(lend(&w.pins, []byte(text+"\x00"))) }

func (w *work) lendArray(t tensor.Tensor) C.gaggle_result {
	var shape []C.int64_t
	for _, n := range t.Shape() {
		shape = append(shape, C.int64_t(n))
	}
	return C.gaggle_result{
		dtype: C.int64_t(t.DType()), dims: C.int64_t(len(shape)), shape: (*C.int64_t)(lend(&w.pins, shape)), data: lend(&w.pins, t.Bytes()),
	}
}

func lend[T any](pins *runtime.Pinner, x []T) unsafe.Pointer {
	if len(x) == 0 {
		return nil
	}
	pins.Pin(&x[0])
	return unsafe.Pointer(&x[0])
}

func (w *work) free() {
	w.cancel(nil)
	<-w.done
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pins.Unpin()
	if o, _ := w.outcome(); o.group != nil && w.state == C.GAGGLE_RUNNING { // it formed as the caller gave up
		_ = o.group.Close()
	}
}
