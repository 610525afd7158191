package kernel

import "unsafe"

// A routine is one of the vector kernels that share an entry point. The generator lists them in this order.
type routine int

const (
	affine routine = iota
	affineAdd
	moments
	gate
	normGrad
	sgd
	adam
	pack
	mix2
	mix3
	mix4
	mix6
)

// operands are the arguments of a routine, which knows the fields by position.
type operands struct {
	arrays  [13]unsafe.Pointer
	sizes   [5]int
	scalars [10]float32
}

// with sets the arrays, after checking that each has n elements.
func (o *operands) with(first, n int, arrays ...[]float32) {
	for i, a := range arrays {
		_ = a[n-1]
		o.arrays[first+i] = unsafe.Pointer(&a[0])
	}
}

// dividing returns the widest set up to s whose vectors divide n, which is positive.
func (s Set) dividing(n int) Set {
	for s > Portable && n&(s.Width()-1) != 0 {
		s = s.narrower()
	}
	return s
}
