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
	layerNorm
	layerNormShift
	layerNormGrad
	layerNormGradAdd
	softmax
	weighKeys
	scoreGrads
	depthwise // the first of a family, as are those below

	depthwiseGrad     = depthwise + depthwiseRoutines
	combinations      = depthwiseGrad + depthwiseRoutines
	activations       = combinations + routine(Max) + 1
	activationGrads   = activations + routine(Erf)
	affineActivations = activationGrads + routine(Erf-Clip) + 1
)

// The most operands of each kind. The generator has the same constants.
const (
	maxArrays  = 1 + 2*MaxTransformSide
	maxSizes   = 11
	maxScalars = 10
)

// operands are the arguments of a routine. The assembly finds the fields by their offsets.
type operands struct {
	arrays  [maxArrays]unsafe.Pointer
	sizes   [maxSizes]int
	scalars [maxScalars]float32
}

// setArrays stores arrays, each of n elements, from index first on.
// It makes them escape to the heap, so a kernel that is given arrays on the stack stores its own.
func (o *operands) setArrays(first, n int, arrays ...[]float32) {
	for i, a := range arrays {
		o.arrays[first+i] = startOf(a, n)
	}
}

// startOf returns the address of an array. It panics unless that has n elements, since assembly checks no bounds.
func startOf(a []float32, n int) unsafe.Pointer {
	_ = a[n-1]
	return unsafe.Pointer(&a[0])
}
