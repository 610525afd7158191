package lower

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// deviceTypes has the types that values may have here.
var deviceTypes = map[tensor.DType]dtypes.DType{
	tensor.F32: dtypes.Float32, tensor.I32: dtypes.Int32, tensor.I64: dtypes.Int64, tensor.Bool: dtypes.Bool,
}

// flat returns the same memory as a slice of elements, which is how the backend takes and gives them.
func flat(t dtypes.DType, data []byte) any {
	return reflect.SliceAt(t.GoType(), unsafe.Pointer(unsafe.SliceData(data)), len(data)/t.Size()).Interface()
}

// An array is a variable on the device, which programs read and write. Buffers never change, so a write replaces one.
type array struct {
	device *device
	shape  shapes.Shape
	buffer compute.Buffer // nil means zeros, which only an array of float32 may be when it is read
}

// array returns an array of zeros, which takes no memory until it is written or a program reads it.
func (d *device) array(t dtypes.DType, dims ...int) *array {
	return &array{device: d, shape: shapes.Make(t, dims...)}
}

// set gives the array a buffer. It frees the old one at once, since the garbage collector cannot see that the device's
// memory is filling up.
func (a *array) set(b compute.Buffer) {
	if old := a.take(); old != nil {
		_ = old.Finalize() // a device that fails here fails its next use too
	}
	a.buffer = b
}

func (a *array) free() { a.set(nil) }

func (a *array) bytes() int { return a.shape.Size() * a.shape.DType.Size() }

// take empties the array, and returns its buffer, which the caller then owns.
func (a *array) take() compute.Buffer {
	b := a.buffer
	a.buffer = nil
	return b
}

// upload copies src, a slice with all of the array's elements, to the device.
func (a *array) upload(src any) error {
	b, err := a.device.backend.BufferFromFlatData(0, src, a.shape)
	if err != nil {
		return a.device.wrapError(err)
	}
	a.set(b)
	return nil
}

// download copies the array to the start of dst.
func (a *array) download(dst []float32) error {
	dst = dst[:a.shape.Size()]
	if a.buffer == nil {
		clear(dst)
		return nil
	}
	return a.device.wrapError(a.buffer.ToFlatData(dst))
}

// wrapError names the device in a backend's error, and keeps that to one line.
func (d *device) wrapError(err error) error {
	if err == nil {
		return nil
	}
	text, _, _ := strings.Cut(err.Error(), "\n")
	if strings.Contains(strings.ToLower(text), "out of memory") {
		text = strings.TrimSuffix(text, ".") + ": use a smaller batch"
	}
	return fmt.Errorf("%v: %s", d, text)
}

// arrays holds an array in the shape of each of some parameters.
type arrays map[*graph.Param]*array

func (d *device) arraysLike(params []*graph.Param) arrays {
	all := arrays{}
	for _, p := range params {
		all[p] = d.array(dtypes.Float32, p.Shape...)
	}
	return all
}

func (all arrays) free() {
	for _, a := range all {
		a.free()
	}
}

// A padBuffer lengthens slices with zeros, in memory that it reuses.
type padBuffer[T any] []T

// extend returns x with zeros up to length n. The result is valid until the next call.
func (p *padBuffer[T]) extend(x []T, n int) []T {
	if len(x) == n {
		return x
	}
	*p = append((*p)[:0], x...)
	*p = append(*p, make([]T, n-len(x))...)
	return *p
}
