// Package reduce combines arrays element by element, for collectives that see only bytes.
//
// The loops of plain.go define each reduction. On amd64, vector.go puts generated assembly in front of them.
package reduce

import (
	"strconv"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An Op is a way to combine elements.
type Op uint8

// The reductions. Their numbers cross the wire between ranks, so they never change.
const (
	Sum Op = iota
	Product
	Min
	Max
	Avg
	And
	Or
	Xor
	numOps
)

func (op Op) String() string {
	if op >= numOps {
		return "op(" + strconv.Itoa(int(op)) + ")"
	}
	return [...]string{"sum", "product", "min", "max", "avg", "and", "or", "xor"}[op]
}

// A Func sets dst[i] to a[i] combined with b[i]. The three are of one length and aligned for
// their elements. dst may be a or b, but must not overlap them otherwise.
type Func func(dst, a, b []byte)

// A Kernel is one reduction of one element type.
type Kernel struct {
	Combine Func
	// Divide turns the sum over n ranks into their average. It is nil for other reductions.
	Divide divideFunc
}

// A divideFunc divides each element of x by n.
type divideFunc func(x []byte, n int)

// A table holds every kernel, by element type and then by Op. Combine is nil where there is no such reduction.
type table [tensor.F64 + 1][numOps]Kernel

// fastest returns the kernels of the widest instruction set that is allowed and agrees with the plain loops.
var fastest = sync.OnceValue(func() *table {
	set, _ := kernel.Select() // a bad GAGGLE_CPU leaves the plain ones
	return kernelsFor(set.Checked(check))
})

// For returns the kernel of op on dtype, or nil if there is no such reduction.
func For(dtype tensor.DType, op Op) *Kernel {
	kernels := fastest()
	if int(dtype) >= len(kernels) || op >= numOps || kernels[dtype][op].Combine == nil {
		return nil
	}
	return &kernels[dtype][op]
}
