// Capi is package dist as a C shared library, for the Python package beside it. This file has the library's
// functions, and gaggle.h its types.
//
// gaggle_run runs a collective on the caller's thread. The functions that start something instead return at once with
// the handle of a work, even if it has failed already. The caller passes that to gaggle_wait until the work ends,
// and then to gaggle_free.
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

// main is never run, but a shared library must have one.
func main() {}

// gaggle_join starts to join a group. The settings are a joinSettings in JSON.
//
//export gaggle_join
func gaggle_join(settings *C.char) C.gaggle_handle {
	syncEnvironment()
	return startJoin(C.GoString(settings)).newHandle()
}

// gaggle_sub starts to form a subgroup of n ranks.
//
//export gaggle_sub
func gaggle_sub(h C.gaggle_handle, ranks *C.int64_t, n C.int64_t) C.gaggle_handle {
	members := goInts(ranks, n)
	w := startGroupWork(h, func(ctx context.Context, g *group) (outcome, error) {
		sub, err := g.Sub(ctx, members)
		return outcome{group: sub}, err
	})
	return w.newHandle()
}

// gaggle_run runs a collective. It returns NULL, or an error for gaggle_free_text. poll may be NULL, and only one
// thread may give one.
//
//export gaggle_run
func gaggle_run(h C.gaggle_handle, r *C.gaggle_request, poll C.gaggle_poll) *C.char {
	g, err := lookupGroup(h)
	if err != nil {
		return C.CString(err.Error())
	}
	if err := g.run(r, poll); err != nil {
		return C.CString(err.Error())
	}
	return nil
}

// gaggle_start starts a collective, a send or a receive. The caller may free r as soon as it returns, but must keep
// the pieces' data until the work ends.
//
//export gaggle_start
func gaggle_start(h C.gaggle_handle, r *C.gaggle_request) C.gaggle_handle {
	g, err := lookupGroup(h)
	if err != nil {
		return failedWork(err).newHandle()
	}
	return g.start(r).newHandle()
}

// gaggle_array starts one of the calls whose result is a new array. The last four arguments describe the array that
// this rank gives, which it must keep until the work ends. A rank that gives none passes a dtype of 0.
//
//export gaggle_array
func gaggle_array(
	h C.gaggle_handle, call, root C.int64_t,
	dtype C.int64_t, shape *C.int64_t, dims C.int64_t, data unsafe.Pointer,
) C.gaggle_handle {
	var input tensor.Tensor
	if dtype != 0 {
		var err error
		input, err = tensorAt(data, tensor.DType(dtype), goInts(shape, dims))
		if err != nil {
			return failedWork(err).newHandle()
		}
	}
	collective, ok := arrayCalls[call]
	if !ok {
		return failedWork(errNoSuchCall).newHandle()
	}
	w := startGroupWork(h, func(ctx context.Context, g *group) (outcome, error) {
		output, err := collective(ctx, g.Group, input, int(root))
		return outcome{array: output}, err
	})
	return w.newHandle()
}

// gaggle_read_hdf5 starts to read an array from an HDF5 file: the first of n keys that the file has.
//
//export gaggle_read_hdf5
func gaggle_read_hdf5(path *C.char, keys **C.char, n C.int64_t) C.gaggle_handle {
	// The caller's strings are copied now, since the work outlasts this call.
	goPath := C.GoString(path)
	var goKeys []string
	for _, key := range unsafe.Slice(keys, n) {
		goKeys = append(goKeys, C.GoString(key))
	}
	w := startWork(func(context.Context) (outcome, error) {
		array, err := readHDF5(goPath, goKeys)
		return outcome{array: array}, err
	})
	return w.newHandle()
}

// gaggle_wait waits until a work ends or needs the caller's store, but for no more than some seconds. It returns the
// work's state, and fills in result unless that is GAGGLE_RUNNING or the handle is not a work's.
//
//export gaggle_wait
func gaggle_wait(h C.gaggle_handle, seconds C.double, result *C.gaggle_result) C.int {
	w, ok := lookup[*work](h)
	if !ok {
		return C.GAGGLE_FAILED
	}
	const maxSeconds = 1e6 // so that infinity does not overflow a Duration
	timeout := time.Duration(math.Min(float64(seconds), maxSeconds) * float64(time.Second))
	return w.wait(timeout, result)
}

// gaggle_answer replies to GAGGLE_STORE_GET or GAGGLE_STORE_SET, with a value of n bytes. That is NULL after a set,
// and after a get whose key has no value yet.
//
//export gaggle_answer
func gaggle_answer(h C.gaggle_handle, value unsafe.Pointer, n C.int) {
	if w, ok := lookup[*work](h); ok {
		w.store.reply(C.GoBytes(value, n))
	}
}

// gaggle_cancel gives up a work, which breaks its group unless the work has ended. It returns once the work has
// stopped using the caller's memory.
//
//export gaggle_cancel
func gaggle_cancel(h C.gaggle_handle, why *C.char) {
	if w, ok := lookup[*work](h); ok {
		w.cancel(errors.New(C.GoString(why)))
		<-w.done
	}
}

// gaggle_free closes a group, or frees a work that has ended. Freeing again does nothing.
//
//export gaggle_free
func gaggle_free(h C.gaggle_handle) { freeHandle(h) }

// gaggle_free_text frees an error that gaggle_run returned.
//
//export gaggle_free_text
func gaggle_free_text(text *C.char) { C.free(unsafe.Pointer(text)) }

// goInts copies an array of n numbers.
func goInts(p *C.int64_t, n C.int64_t) []int {
	ints := make([]int, n)
	for i, x := range unsafe.Slice(p, n) {
		ints[i] = int(x)
	}
	return ints
}

// tensorAt returns a tensor of the caller's elements, which it shares if they are aligned.
func tensorAt(data unsafe.Pointer, dtype tensor.DType, shape []int) (tensor.Tensor, error) {
	size, err := tensor.ByteSize(dtype, shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(dtype, shape, unsafe.Slice((*byte)(data), size))
}

// readHDF5 reads the whole of the first array that one of the keys names.
func readHDF5(path string, keys []string) (tensor.Tensor, error) {
	file, err := hdf5.Open(path)
	if err != nil {
		return tensor.Tensor{}, err
	}
	defer func() { _ = file.Close() }()

	array, err := file.Array(keys...)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return array.Read()
}
