package dist

import (
	"github.com/gaggle-ml/gaggle/dist/internal/collective"
	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
)

// An Op is a way to combine the elements of several ranks. Integers wrap around.
type Op uint8

// The reductions.
const (
	Sum     = Op(reduce.Sum)     // of bools, whether any is true
	Product = Op(reduce.Product) // of bools, whether all are true
	Min     = Op(reduce.Min)     // NaN if any element is
	Max     = Op(reduce.Max)     // NaN if any element is
	Avg     = Op(reduce.Avg)     // the sum over the group's size, truncated for integers; not of bools
	And     = Op(reduce.And)     // bitwise, of integers and bools
	Or      = Op(reduce.Or)      // bitwise, of integers and bools
	Xor     = Op(reduce.Xor)     // bitwise, of integers and bools
)

// String returns a name such as "sum".
func (op Op) String() string { return reduce.Op(op).String() }

// An Algorithm is a way to run an all-reduce. They differ in speed and in rounding.
type Algorithm uint8

// The algorithms.
const (
	// Auto sends a short array with the header that opens the call, and is Direct for a long one.
	// Among four hosts or more, it runs Halving in place of the ring unless the array is very long.
	Auto = Algorithm(collective.Auto)
	// Direct gives each rank of a host one part to reduce, and then runs a ring over the hosts.
	Direct = Algorithm(collective.Direct)
	// Ring passes each part around all of the ranks.
	Ring = Algorithm(collective.Ring)
	// Halving is recursive halving and doubling over all of the ranks, in a logarithmic number of steps.
	Halving = Algorithm(collective.Halving)
)

// String returns a name such as "ring".
func (a Algorithm) String() string { return collective.Algorithm(a).String() }
