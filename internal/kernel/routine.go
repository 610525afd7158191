package kernel

import "unsafe"

// A routine numbers one of the vector kernels that share an entry point, [Set.run], and take [operands].
// The generator, in _asm/routines.go, lists them in the same order, and says which operands each reads.
type routine int

const (
	affine routine = iota
	affineAdd
	moments
	normGradSums
	normGrad
	sgd
	adam
	pack
	transform2 // the number counts the sources
	transform3
	transform4
	transform6
)

// The most operands of each kind. The generator has the same constants.
const (
	maxArrays  = 1 + 2*MaxTransformSide
	maxSizes   = 5
	maxScalars = 10
)

// operands are the arguments of a routine. The assembly finds the fields by their offsets.
type operands struct {
	arrays  [maxArrays]unsafe.Pointer
	sizes   [maxSizes]int
	scalars [maxScalars]float32
}

// setArrays stores arrays from index first on. It panics unless each has n elements, since assembly checks no bounds.
func (o *operands) setArrays(first, n int, arrays ...[]float32) {
	for i, a := range arrays {
		_ = a[n-1]
		o.arrays[first+i] = unsafe.Pointer(&a[0])
	}
}
