package graph

import (
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/tensor"
)

type (
	float   interface{ float32 | float64 }
	integer interface{ int64 | uint64 }
	// number has the types in which arithmetic is done. The others are widened to these.
	number interface{ float | integer }
	// word has a type for each size of element.
	word interface {
		uint8 | uint16 | uint32 | uint64
	}
)

// An evalFunc is a Def's Eval.
type evalFunc = func(n *Node, out tensor.Tensor, in []tensor.Tensor) error

// elements returns the memory of t as Ts, which must be no larger than its own elements.
func elements[T tensor.Element](t tensor.Tensor) []T {
	data := t.Bytes()
	first := (*T)(unsafe.Pointer(unsafe.SliceData(data)))
	return unsafe.Slice(first, len(data)/int(unsafe.Sizeof(*first)))
}

// intsOf returns the elements of a tensor of int64s.
func intsOf(t tensor.Tensor) []int {
	ints := make([]int, t.Len())
	for i, v := range elements[int64](t) {
		ints[i] = int(v)
	}
	return ints
}

// zeros returns a new tensor, of a type and shape that have been checked.
func zeros(dtype tensor.DType, shape []int) tensor.Tensor {
	t, _ := tensor.FromBytes(dtype, shape, make([]byte, dtype.Size()*Size(shape)))
	return t
}

// byFloat returns an evaluation that calls the one for the first operand's type.
func byFloat(f32, f64 evalFunc) evalFunc { return byNumber(f32, f64, nil, nil) }

// byNumber is like byFloat, for any type. If the first operand holds bools or narrow integers, then the operands and
// any result of that type are int64 while i64 runs, and the result is narrowed afterwards.
func byNumber(f32, f64, i64, u64 evalFunc) evalFunc {
	return func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		narrow := in[0].DType()
		switch narrow {
		case tensor.F32:
			return f32(n, out, in)
		case tensor.F64:
			return f64(n, out, in)
		case tensor.I64:
			return i64(n, out, in)
		case tensor.U64:
			return u64(n, out, in)
		}
		in = slices.Clone(in)
		for i, x := range in {
			if x.DType() == narrow {
				in[i] = converted(x, tensor.I64)
			}
		}
		if out.DType() != narrow {
			return i64(n, out, in)
		}
		wide := zeros(tensor.I64, n.Shape)
		err := i64(n, wide, in)
		convert(out, wide)
		return err
	}
}

// bySize returns an evaluation that calls the one for the size of the result's elements, which it only moves.
func bySize(u8, u16, u32, u64 evalFunc) evalFunc {
	evals := [...]evalFunc{1: u8, 2: u16, 4: u32, 8: u64}
	return func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		return evals[out.DType().Size()](n, out, in)
	}
}

// stridesOf returns the distance between neighbours along each axis of a dense array.
func stridesOf(shape []int) []int {
	strides := make([]int, len(shape))
	size := 1
	for i, d := range slices.Backward(shape) {
		strides[i] = size
		size *= d
	}
	return strides
}

// broadcastStrides returns the strides of a dense array that is broadcast to a rank: 0 where its size is 1.
func broadcastStrides(shape []int, rank int) []int {
	strides := stridesOf(shape)
	for i, d := range shape {
		if d == 1 {
			strides[i] = 0
		}
	}
	return append(make([]int, rank-len(shape)), strides...)
}

// around returns the number of elements in the axes before an axis, along it, and in those after it.
// The axis may count from the end.
func around(shape []int, axis int) (outer, size, inner int) {
	axis = (axis + len(shape)) % len(shape)
	return Size(shape[:axis]), shape[axis], Size(shape[axis+1:])
}

// walk visits each place of a shape in row-major order. There are several arrays, each with its strides, and visit
// gets the place's number and its offset in each.
func walk(shape []int, strides [][]int, visit func(i int, offsets []int)) {
	index, offsets := make([]int, len(shape)), make([]int, len(strides))
	for i := range Size(shape) {
		visit(i, offsets)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			move := 1
			if index[axis] == shape[axis]-1 {
				move = -index[axis]
			}
			index[axis] += move
			for k, s := range strides {
				offsets[k] += move * s[axis]
			}
			if move == 1 {
				break
			}
		}
	}
}

// walkRuns is like walk, but visits whole runs: size places from number i, over which each array has one step.
// It joins axes to make the runs long.
func walkRuns(shape []int, strides [][]int, visit func(i, size int, offsets, steps []int)) {
	if Size(shape) == 0 {
		return
	}
	sizes, joined := []int{1}, make([][]int, len(strides))
	for k := range joined {
		joined[k] = []int{0}
	}
	for axis, d := range shape {
		if d == 1 {
			continue
		}
		last := len(sizes) - 1
		follows := true
		for k, s := range strides {
			follows = follows && joined[k][last] == s[axis]*d
		}
		if follows {
			d *= sizes[last]
		} else {
			last++
		}
		sizes = append(sizes[:last], d)
		for k, s := range strides {
			joined[k] = append(joined[k][:last], s[axis])
		}
	}
	last := len(sizes) - 1
	steps := make([]int, len(strides))
	for k := range steps {
		steps[k] = joined[k][last]
	}
	walk(sizes[:last], joined, func(run int, offsets []int) { visit(run*sizes[last], sizes[last], offsets, steps) })
}
