// Capi is package dist as a C shared library, for the Python package beside it.
//
// A collective can run on the caller's thread. Any other call that may wait returns a work, for gaggle_wait.
package main

// #include "gaggle.h"
import "C"

import (
	"context"
	"errors"
	"math"
	"time"
	"unsafe"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

func main() {}

// gaggle_join starts to join a group, with settings in JSON.
//
//export gaggle_join
func gaggle_join(settings *C.char) C.gaggle_handle {
	followEnvironment()
	return join(C.GoString(settings)).handle()
}

// gaggle_sub starts to form a subgroup.
//
//export gaggle_sub
func gaggle_sub(h C.gaggle_handle, ranks *C.int64_t, n C.int64_t) C.gaggle_handle {
	members := ints(ranks, n)
	return goWith(h, func(ctx context.Context, g *group) (outcome, error) {
		sub, err := g.Sub(ctx, members)
		return outcome{group: sub}, err
	})
}

// gaggle_run runs a collective. It returns NULL, or an error for gaggle_free_text. poll may be NULL, and only one
// thread may give one.
//
//export gaggle_run
func gaggle_run(h C.gaggle_handle, r *C.gaggle_request, poll C.gaggle_poll) *C.char {
	g, err := findGroup(h)
	if err == nil {
		err = g.run(r, poll)
	}
	if err != nil {
		return C.CString(err.Error())
	}
	return nil
}

// gaggle_start starts a collective or a message. It is done with r when it returns, but not with the pieces' data.
//
//export gaggle_start
func gaggle_start(h C.gaggle_handle, r *C.gaggle_request) C.gaggle_handle {
	g, err := findGroup(h)
	if err != nil {
		return failed(err).handle()
	}
	return g.start(r).handle()
}

// gaggle_array starts one of the calls that make an array. A rank that gives none has dtype 0.
//
//export gaggle_array
func gaggle_array(h C.gaggle_handle, call, root, dtype C.int64_t, shape *C.int64_t, dims C.int64_t, data unsafe.Pointer) C.gaggle_handle {
	var given tensor.Tensor
	if dtype != 0 {
		lengths := ints(shape, dims)
		size, err := tensor.ByteSize(tensor.DType(dtype), lengths)
		if err == nil {
			given, err = tensor.FromBytes(tensor.DType(dtype), lengths, unsafe.Slice((*byte)(data), size))
		}
		if err != nil {
			return failed(err).handle()
		}
	}
	run := arrayCalls[call]
	if run == nil {
		return failed(errNoSuchCall).handle()
	}
	return goWith(h, func(ctx context.Context, g *group) (outcome, error) {
		made, err := run(ctx, g.Group, given, int(root))
		return outcome{array: made}, err
	})
}

// gaggle_read_hdf5 starts to read the first of n keys that a file has.
//
//export gaggle_read_hdf5
func gaggle_read_hdf5(path *C.char, keys **C.char, n C.int64_t) C.gaggle_handle {
	name, names := C.GoString(path), []string{}
	for _, key := range unsafe.Slice(keys, n) {
		names = append(names, C.GoString(key))
	}
	return goWork(func(context.Context) (o outcome, err error) {
		file, err := hdf5.Open(name)
		if err != nil {
			return o, err
		}
		defer func() { _ = file.Close() }()
		array, err := file.Array(names...)
		if err == nil {
			o.array, err = array.Read()
		}
		return o, err
	}).handle()
}

// gaggle_wait returns the state of a work, once it has ended or needs the caller's store, or after some seconds.
//
//export gaggle_wait
func gaggle_wait(h C.gaggle_handle, seconds C.double, result *C.gaggle_result) C.int {
	w, ok := find[*work](h)
	if !ok {
		return C.GAGGLE_FAILED
	}
	return w.wait(time.Duration(math.Min(float64(seconds), 1e6)*1e9), result)
}

// gaggle_answer replies for the caller's store. value is NULL after a set, and if the key has none yet.
//
//export gaggle_answer
func gaggle_answer(h C.gaggle_handle, value unsafe.Pointer, n C.int) {
	if w, ok := find[*work](h); ok {
		w.store.answer(C.GoBytes(value, n))
	}
}

// gaggle_cancel gives up a work, which breaks its group unless it has ended. It returns once its pieces are free.
//
//export gaggle_cancel
func gaggle_cancel(h C.gaggle_handle, why *C.char) {
	if w, ok := find[*work](h); ok {
		w.cancel(errors.New(C.GoString(why)))
		<-w.done
	}
}

// gaggle_free closes a group, or frees a work that has ended. Freeing again does nothing.
//
//export gaggle_free
func gaggle_free(h C.gaggle_handle) {
	if held, ok := handles.LoadAndDelete(h); ok {
		held.(interface{ free() }).free()
	}
}

//export gaggle_free_text
func gaggle_free_text(text *C.char) { C.free(unsafe.Pointer(text)) }

func ints(p *C.int64_t, n C.int64_t) []int {
	all := make([]int, n)
	for i, x := range unsafe.Slice(p, n) {
		all[i] = int(x)
	}
	return all
}
