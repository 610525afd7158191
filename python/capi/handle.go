package main

// #include "gaggle.h"
import "C"

import (
	"sync"
	"sync/atomic"
)

// A resource is what a handle names: a *group or a *work.
type resource interface{ free() }

// Handles are never reused. Unlike with those of runtime/cgo, it is safe to use one after it is freed, as a thread
// may do while the process exits: the lookup just fails.
var (
	handles    sync.Map // from C.gaggle_handle to resource
	lastHandle atomic.Int64
)

func newHandle(r resource) C.gaggle_handle {
	h := C.gaggle_handle(lastHandle.Add(1))
	handles.Store(h, r)
	return h
}

// lookup returns what a handle names, unless that has been freed or is not a T.
func lookup[T resource](h C.gaggle_handle) (T, bool) {
	value, _ := handles.Load(h)
	r, ok := value.(T)
	return r, ok
}

// freeHandle frees what a handle names, unless that has been freed already.
func freeHandle(h C.gaggle_handle) {
	if value, ok := handles.LoadAndDelete(h); ok {
		value.(resource).free()
	}
}
