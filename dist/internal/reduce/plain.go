package reduce

import (
	"unsafe"

	"github.com/gaggle-ml/gaggle/tensor"
)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ integer | float32 | float64 }
	half   interface {
		tensor.Float16 | tensor.BFloat16
		Float32() float32
	}
)

// plainKernels returns the loops that define each reduction.
func plainKernels() table {
	return table{
		tensor.Bool: {
			Sum: {Combine: or}, Max: {Combine: or}, Or: {Combine: or},
			Product: {Combine: and}, Min: {Combine: and}, And: {Combine: and},
			Xor: {Combine: xor},
		},
		tensor.I8:   integers[int8, int64](),
		tensor.I16:  integers[int16, int64](),
		tensor.I32:  integers[int32, int64](),
		tensor.I64:  integers[int64, int64](),
		tensor.U8:   integers[uint8, uint64](),
		tensor.U16:  integers[uint16, uint64](),
		tensor.U32:  integers[uint32, uint64](),
		tensor.U64:  integers[uint64, uint64](),
		tensor.F16:  halves(tensor.ToFloat16),
		tensor.BF16: halves(tensor.ToBFloat16),
		tensor.F32:  numbers[float32, float32](),
		tensor.F64:  numbers[float64, float64](),
	}
}

// numbers returns the arithmetic on T. Averages divide in Wide, which can hold any count of ranks.
func numbers[T, Wide number]() [numOps]Kernel {
	return [numOps]Kernel{
		Sum:     {Combine: sum[T]},
		Product: {Combine: product[T]},
		Min:     {Combine: least[T]},
		Max:     {Combine: greatest[T]},
		Avg:     {Combine: sum[T], Divide: divide[T, Wide]},
	}
}

func integers[T, Wide integer]() [numOps]Kernel {
	k := numbers[T, Wide]()
	k[And].Combine, k[Or].Combine, k[Xor].Combine = and, or, xor
	return k
}

// halves computes in float32, and rounds after each operation.
func halves[T half](round func(float32) T) [numOps]Kernel {
	each := func(f func(x, y float32) float32) Func {
		return func(dst, a, b []byte) {
			d, x, y := operands[T](dst, a, b)
			for i := range d {
				d[i] = round(f(x[i].Float32(), y[i].Float32()))
			}
		}
	}
	add := each(func(x, y float32) float32 { return x + y })
	return [numOps]Kernel{
		Sum:     {Combine: add},
		Product: {Combine: each(func(x, y float32) float32 { return x * y })},
		Min:     {Combine: each(func(x, y float32) float32 { return min(x, y) })},
		Max:     {Combine: each(func(x, y float32) float32 { return max(x, y) })},
		Avg: {Combine: add, Divide: func(b []byte, n int) {
			x := elements[T](b)
			for i := range x {
				x[i] = round(x[i].Float32() / float32(n))
			}
		}},
	}
}

func elements[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(*new(T)))
}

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

func least[T number](dst, a, b []byte) {
	d, x, y := operands[T](dst, a, b)
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func greatest[T number](dst, a, b []byte) {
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
