package nn

import (
	"errors"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A Port describes an input or an output of a Net.
type Port struct {
	Name    string
	DType   tensor.DType
	Shape   []int    // with any axis of the batch; a size of -1 is free
	Symbols []string // for each axis, the name of its free size, such as "batch", or ""
}

// A Signature lists a Net's inputs and outputs. A traced model has one of each, named "input" and "output".
type Signature struct {
	Inputs, Outputs []Port
	// Batched is whether the first axis of every port counts rows, of which none affects another.
	// Calls whose other sizes agree may then be joined into one, and each row gets the same bits as it would alone.
	Batched bool
}

// Signature describes the Net's inputs and outputs.
func (n *Net) Signature() Signature { panic("not yet") }

// WithInput returns a Net that shares n's weights, and whose only input has rows of the given shape.
// It fixes the free sizes of a Net that was read from a file, as [Net.Inference] and [Net.Training] need.
func (n *Net) WithInput(shape []int) (*Net, error) { panic("not yet") }

// ErrInput is in the chain of an error that the inputs caused: by a name, a type, a shape, or an index out of range.
var ErrInput = errors.New("bad input")

// A Runner computes the outputs of any Net from named tensors. One goroutine uses it at a time.
type Runner struct{}

// Runner returns a runner, which compiles a plan for each new shape of input, and keeps the last few.
// If the Net is Batched, it takes any number of rows, MaxBatch at a time. Close it to end its threads.
func (n *Net) Runner(c PlanConfig) (*Runner, error) { panic("not yet") }

// Run returns new tensors for all the outputs. It neither changes nor keeps the inputs.
func (r *Runner) Run(inputs map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	panic("not yet")
}

// Profile returns the timings of the plan that ran last, if the runner was made to keep them.
func (r *Runner) Profile() []Timing { panic("not yet") }

// Close ends the runner's threads, and frees its memory.
func (r *Runner) Close() {}
