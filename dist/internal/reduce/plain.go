package reduce

import (
	"unsafe"

	"github.com/gaggle-ml/gaggle/tensor"
)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number    interface{ integer | float32 | float64 }
	halfFloat interface {
		tensor.Float16 | tensor.BFloat16
		Float32() float32
	}
)

// plainKernels returns the loops that define each reduction.
func plainKernels() table {
	return table{
		tensor.Bool: {
			Sum:     {Combine: or},
			Product: {Combine: and},
			Min:     {Combine: and},
			Max:     {Combine: or},
			And:     {Combine: and},
			Or:      {Combine: or},
			Xor:     {Combine: xor},
		},
		tensor.I8:   integers[int8, int64](),
		tensor.I16:  integers[int16, int64](),
		tensor.I32:  integers[int32, int64](),
		tensor.I64:  integers[int64, int64](),
		tensor.U8:   integers[uint8, uint64](),
		tensor.U16:  integers[uint16, uint64](),
		tensor.U32:  integers[uint32, uint64](),
		tensor.U64:  integers[uint64, uint64](),
		tensor.F16:  halfFloats(tensor.ToFloat16),
		tensor.BF16: halfFloats(tensor.ToBFloat16),
		tensor.F32:  numbers[float32, float32](),
		tensor.F64:  numbers[float64, float64](),
	}
}

// numbers returns the arithmetic on T. Averages divide in Wide, which can hold any count of ranks.
func numbers[T, Wide number]() [numOps]Kernel {
	return [numOps]Kernel{
		Sum:     {Combine: sum[T]},
		Product: {Combine: product[T]},
		Min:     {Combine: minimum[T]},
		Max:     {Combine: maximum[T]},
		Avg:     {Combine: sum[T], Divide: divide[T, Wide]},
	}
}

// integers returns the arithmetic on T, and the bitwise reductions.
func integers[T, Wide integer]() [numOps]Kernel {
	k := numbers[T, Wide]()
	k[And].Combine = and
	k[Or].Combine = or
	k[Xor].Combine = xor
	return k
}

// halfFloats returns the arithmetic on a 16-bit float. It computes in float32, and rounds after each operation.
func halfFloats[T halfFloat](round func(float32) T) [numOps]Kernel {
	elementwise := func(f func(x, y float32) float32) Func {
		return func(dst, a, b []byte) {
			d, x, y := operands[T](dst, a, b)
			for i := range d {
				d[i] = round(f(x[i].Float32(), y[i].Float32()))
			}
		}
	}
	add := elementwise(func(x, y float32) float32 { return x + y })
	divide := func(b []byte, n int) {
		x := elements[T](b)
		for i := range x {
			x[i] = round(x[i].Float32() / float32(n))
		}
	}

	return [numOps]Kernel{
		Sum:     {Combine: add},
		Product: {Combine: elementwise(func(x, y float32) float32 { return x * y })},
		Min:     {Combine: elementwise(func(x, y float32) float32 { return min(x, y) })},
		Max:     {Combine: elementwise(func(x, y float32) float32 { return max(x, y) })},
		Avg:     {Combine: add, Divide: divide},
	}
}

// elements returns b's memory as a slice of T.
func elements[T any](b []byte) []T {
	first := (*T)(unsafe.Pointer(unsafe.SliceData(b)))
	return unsafe.Slice(first, uintptr(len(b))/unsafe.Sizeof(*first))
}

// operands returns the arguments of a Func as slices of T. It cuts all to one length, which spares
// the caller's loop its bounds checks.
func operands[T any](dst, a, b []byte) (d, x, y []T) {
	d = elements[T](dst)
	return d, elements[T](a)[:len(d)], elements[T](b)[:len(d)]
}

func sum[T number](dst, a, b []byte) {
	d, x, y := operands[T](dst, a, b)
	for i := range d {
		d[i] = x[i] + y[i]
	}
}

func product[T number](dst, a, b []byte) {
	d, x, y := operands[T](dst, a, b)
	for i := range d {
		d[i] = x[i] * y[i]
	}
}

func minimum[T number](dst, a, b []byte) {
	d, x, y := operands[T](dst, a, b)
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func maximum[T number](dst, a, b []byte) {
	d, x, y := operands[T](dst, a, b)
	for i := range d {
		d[i] = max(x[i], y[i])
	}
}

func divide[T, Wide number](b []byte, n int) {
	x := elements[T](b)
	for i := range x {
		x[i] = T(Wide(x[i]) / Wide(n))
	}
}

func and(dst, a, b []byte) {
	for i := range dst {
		dst[i] = a[i] & b[i]
	}
}

func or(dst, a, b []byte) {
	for i := range dst {
		dst[i] = a[i] | b[i]
	}
}

func xor(dst, a, b []byte) {
	for i := range dst {
		dst[i] = a[i] ^ b[i]
	}
}
