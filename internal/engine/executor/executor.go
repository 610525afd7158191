// Package executor is the boundary between a model and the device that runs it.
// Weights cross it only by copying, in PyTorch's layouts.
package executor

import (
	"errors"
	"time"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// A Device is hardware other than the CPU. It is safe for concurrent use.
type Device interface {
	String() string
	// NewExecutor returns an executor whose weights are zero. The params are in the order of their first use.
	NewExecutor(params []*graph.Param) (Executor, error)
}

// ByRank, as the number of a GPU, means the one for this process's rank on its host.
const ByRank = -1

// ErrNoGPU means that the machine lacks a GPU, or what drives one.
var ErrNoGPU = errors.New("no usable GPU")

// An Executor holds one model's weights, and compiles programs that use them.
// Plans that only read the weights may run at the same time.
type Executor interface {
	// Read and Write copy all of one parameter's values.
	Read(p *graph.Param, dst []float32) error
	Write(p *graph.Param, src []float32) error
	// Compile leaves the program as it is, and may reuse its work if it is given the same one again.
	Compile(program *graph.Graph, c Config) (Plan, error)
}

// Config says how a program will be run.
type Config struct {
	MaxRows  int // the most rows in one Batch
	MaxBytes int // the most for the plan's Bytes; 0 means no limit but the device's
	Threads  int
	Ranks    Ranks // nil if this process has the whole batch

	SyncNorm bool // batch norm takes its statistics from the rows of all ranks
	Profile  bool // time each node
}

// Ranks adds arrays, in place, over the ranks that share a batch. A plan makes the same calls in the same
// order on every rank, even on one that has no rows.
type Ranks interface {
	// SumGradients is called with each bucket as soon as the backward pass has finished it.
	// The sum may go on in the background until Wait.
	SumGradients(bucket []float32) error
	// Sum adds statistics of the batch, which the plan needs before it can go on.
	Sum(x []float64) error
	// Wait returns once no bucket is in use. It is called at the end of each pass, even one that failed.
	Wait() error
}

// A Batch is the input and output of one run.
type Batch struct {
	Rows int
	// Each port of the program has an array, in which its value for each row follows the last. Training has no outputs.
	Inputs, Outputs [][]byte

	// The rest is for training.
	Labels  []int     // each row's class
	Targets []float32 // for MSE and BCE, in place of Labels
	Weights []float32 // what each row's loss is multiplied by; nil means 1
	Keys    []uint64  // each row's seed for dropout
	Total   int       // the rows on all ranks and in all parts, over which the loss is averaged
	// More says that another part of this step follows. Its gradients will be added, and only then summed over ranks.
	More bool
	// Next, if not nil, is likely to be the next run's input, and does not change before that run ends.
	Next []float32
}

// Weight returns what a row's loss is multiplied by.
func (b *Batch) Weight(row int) float32 {
	if b.Weights == nil {
		return 1
	}
	return b.Weights[row]
}

// Bytes returns the memory of x.
func Bytes(x []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
}

// Floats is the inverse of Bytes.
func Floats(x []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x))), len(x)/4)
}

// Totals are sums over the rows of a step's parts so far. After the last part, they cover all ranks.
type Totals struct {
	Loss    float64
	Correct int
}

// A Timing is what one node has cost in all runs so far. A nil Node stands for the optimizer.
type Timing struct {
	Node  *graph.Node
	With  *graph.Node // another, if its product is computed along with that of Node
	Time  time.Duration
	Plain bool // the node fell back to its plain evaluation
}

// A Plan is a compiled program, with its memory. One goroutine uses it at a time.
type Plan interface {
	// Run computes a batch's outputs, or for training, its gradients. Inference returns zero Totals.
	Run(b Batch) (Totals, error)
	// Gradient and Update use the gradients of the last Run of a program for training.
	Gradient(p *graph.Param, dst []float32) error
	Update(r update.Rule) error
	// State and SetState copy one of the optimizer's arrays for a parameter.
	// Array 0 is SGD's velocity or AdamW's first moment, and array 1 is AdamW's second.
	State(p *graph.Param, array int, dst []float32) error
	SetState(p *graph.Param, array int, src []float32) error
	// Profile returns the timings in the order of the work, if Config asked for them.
	Profile() []Timing
	// Bytes returns about how much memory the plan holds, beside the weights that it shares.
	Bytes() int
	// Close ends the plan's threads, and frees its memory.
	Close()
}
