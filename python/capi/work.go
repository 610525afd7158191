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

// A work is a call that runs in the background, and that the caller holds by a handle.
type work struct {
	cancel  context.CancelCauseFunc
	done    <-chan struct{}
	outcome func() (outcome, error) // may be called only once done is closed
	store   callerStore             // zero unless the work is a join

	mu     sync.Mutex      // guards the rest
	state  C.int           // GAGGLE_RUNNING until a wait has seen the end
	result C.gaggle_result // set along with state
	pinner runtime.Pinner  // holds the Go memory that the caller has been given pointers to
}

// An outcome is what a work produced. Each kind of work sets at most one field.
type outcome struct {
	source int // the sender of a message that was received
	group  *dist.Group
	array  tensor.Tensor
}

// startWork runs f in a goroutine.
func startWork(f func(context.Context) (outcome, error)) *work {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	var o outcome
	var err error
	go func() {
		defer close(done)
		o, err = f(ctx)
	}()
	return &work{
		cancel:  cancel,
		done:    done,
		outcome: func() (outcome, error) { return o, err },
	}
}

// startGroupWork is startWork for a collective of the group that a handle names.
func startGroupWork(h C.gaggle_handle, f func(context.Context, *group) (outcome, error)) *work {
	g, err := lookupGroup(h)
	if err != nil {
		return failedWork(err)
	}
	if g.interrupt.inSignalHandler() {
		return failedWork(errInSignalHandler)
	}
	return startWork(func(ctx context.Context) (outcome, error) { return f(ctx, g) })
}

// failedWork returns a work that only reports an error.
func failedWork(err error) *work {
	return startWork(func(context.Context) (outcome, error) { return outcome{}, err })
}

func (w *work) newHandle() C.gaggle_handle { return newHandle(w) }

// wait is gaggle_wait.
func (w *work) wait(timeout time.Duration, result *C.gaggle_result) C.int {
	// A work that has ended must be reported so even with a timeout of 0, and needs no timer.
	select {
	case <-w.done:
		return w.reportEnd(result)
	default:
	}

	select {
	case <-w.done:
		return w.reportEnd(result)
	case request := <-w.store.requests:
		return w.reportStoreRequest(request, result)
	case <-time.After(timeout):
		return C.GAGGLE_RUNNING
	}
}

// reportEnd fills in the result of a work that has ended, and returns its state. Every call gives the same.
func (w *work) reportEnd(result *C.gaggle_result) C.int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == C.GAGGLE_RUNNING {
		w.recordOutcome()
	}
	*result = w.result
	return w.state
}

// recordOutcome sets state and result from the outcome. The caller holds w.mu.
func (w *work) recordOutcome() {
	o, err := w.outcome()
	if err != nil {
		w.state = C.GAGGLE_FAILED
		w.result.text = w.pinString(err.Error())
		return
	}
	w.state = C.GAGGLE_DONE
	w.result = w.pinArray(o.array)
	w.result.rank = C.int64_t(o.source)
	if o.group != nil {
		w.result.group = newHandle(newGroup(o.group))
		w.result.rank = C.int64_t(o.group.Rank())
		w.result.size = C.int64_t(o.group.Size())
	}
}

// reportStoreRequest describes a request for the caller's store in result, and returns its kind as a state.
func (w *work) reportStoreRequest(request storeRequest, result *C.gaggle_result) C.int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pinner.Unpin() // the caller has answered the previous request, and is done with its memory
	*result = w.pinArray(tensor.Of(request.value))
	result.text = w.pinString(request.key)
	if request.value == nil {
		return C.GAGGLE_STORE_GET
	}
	return C.GAGGLE_STORE_SET
}

// pinString returns text as a C string that w owns.
func (w *work) pinString(text string) *C.char {
	terminated := []byte(text + "\x00")
	return (*C.char)(pin(&w.pinner, terminated))
}

// pinArray returns a result that points to a tensor's shape and elements, which w then owns.
func (w *work) pinArray(t tensor.Tensor) C.gaggle_result {
	var shape []C.int64_t
	for _, n := range t.Shape() {
		shape = append(shape, C.int64_t(n))
	}
	return C.gaggle_result{
		dtype: C.int64_t(t.DType()),
		dims:  C.int64_t(len(shape)),
		shape: (*C.int64_t)(pin(&w.pinner, shape)),
		data:  pin(&w.pinner, t.Bytes()),
	}
}

// pin returns a pointer to the elements of s that C may keep until they are unpinned, or nil if there are none.
func pin[T any](pinner *runtime.Pinner, s []T) unsafe.Pointer {
	if len(s) == 0 {
		return nil
	}
	pinner.Pin(&s[0])
	return unsafe.Pointer(&s[0])
}

// free stops the work if it is still running, and releases the memory that its results point to.
func (w *work) free() {
	w.cancel(nil)
	<-w.done

	w.mu.Lock()
	defer w.mu.Unlock()
	w.pinner.Unpin()
	// A group may have formed just as the caller gave up. Then it has no handle, so nothing else would close it.
	o, _ := w.outcome()
	if o.group != nil && w.state == C.GAGGLE_RUNNING {
		_ = o.group.Close()
	}
}
