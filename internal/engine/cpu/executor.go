// Package cpu runs graphs on the processor.
//
// Compiling lowers each node to steps over buffers in one block of memory. Running replays the steps, and allocates
// nothing unless a node falls back to its plain evaluation. Threads share a step only along outputs, or along groups
// that the shapes fix, so their number never changes a result.
//
// Weights, gradients and the optimizer's state are flat blocks with one layout, which [slot] describes. A bucket of
// gradients is a range of the second, and an update is one pass over all three. What depends on the weights alone is
// computed again only after they change. That is by the plain evaluation, so a training step that resizes a table of
// positions allocates.
//
// A convolution or a linear layer multiplies by weights that are packed into panels: in each step for training, and
// once for all plans for inference.
//
// To read on, begin with layout.go and view.go for activations, compile.go for lowering, and multiply.go for products.
// formula.go and pass.go keep training within the cache, and team.go and crew.go share the work among threads.
package cpu

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

type cpu struct {
	set     kernel.Set
	params  []*graph.Param
	slots   map[*graph.Param]slot
	weights []float32

	residences map[*graph.Param]*residence

	version atomic.Uint64 // of the weights
	mu      sync.Mutex
	derived map[derivation]*derived
	packed  map[packing]func() []kernel.IntPanel
}

// New returns an executor whose weights are zero. Gradient buckets follow the order of params,
// which should be that of their first use.
func New(set kernel.Set, params []*graph.Param) (executor.Executor, error) {
	e, size := &cpu{set: set, slots: map[*graph.Param]slot{}, derived: map[derivation]*derived{}}, 0
	e.packed = map[packing]func() []kernel.IntPanel{}
	e.residences = map[*graph.Param]*residence{}
	// Statistics go last, since they would only swell the buckets.
	e.params = slices.SortedStableFunc(slices.Values(params), func(a, b *graph.Param) int {
		return cmp.Compare(a.Role/graph.Running, b.Role/graph.Running)
	})
	for _, p := range e.params {
		s := slotOf(p)
		s.offset = size
		e.slots[p], e.residences[p] = s, &residence{}
		size += roundUp(s.size(), cacheLine)
	}
	if err := memory.Check("the weights", 4*size); err != nil {
		return nil, err
	}
	e.weights = aligned(size)
	e.version.Store(1)
	return e, nil
}

func (e *cpu) Read(p *graph.Param, dst []float32) error {
	e.borrow(p, func(*residence) { e.slots[p].read(e.set, dst, e.weights) })
	return nil
}

func (e *cpu) Write(p *graph.Param, src []float32) error {
	e.borrow(p, func(r *residence) {
		e.slots[p].write(e.set, e.weights, src)
		r.unpack = nil
	})
	e.version.Add(1)
	return nil
}

// A slot is a parameter's place in the flat blocks of weights, gradients and the optimizer's state.
// PyTorch's [out][in][taps] is kept as [taps][in][out], with out padded by zeros to whole vectors.
type slot struct{ offset, out, in, taps int }

// slotOf returns a parameter's slot, but for its offset.
func slotOf(p *graph.Param) slot {
	if p.Role == graph.Matrix {
		return matrixSlot(p.Shape)
	}
	return slot{out: graph.Size(p.Shape), in: 1, taps: 1}
}

func matrixSlot(shape []int) slot {
	return slot{out: shape[0], in: shape[1], taps: graph.Size(shape[2:])}
}

func (s slot) pitch() int { return roundUp(s.out, kernel.Lanes) }

func (s slot) size() int { return s.taps * s.in * s.pitch() }

func (s slot) of(block []float32) []float32 { return block[s.offset:][:s.size():s.size()] }

// planes cuts the change of layout into transposes. It gives where each begins in the slot and in PyTorch's layout,
// its lines in the slot, and how far apart they lie.
func (s slot) planes(visit func(at, torch, lines, step int)) {
	if s.size() == 0 {
		return
	}
	if s.taps == 1 {
		visit(0, 0, s.in, s.pitch())
		return
	}
	for i := range s.in {
		visit(i*s.pitch(), i*s.taps, s.taps, s.in*s.pitch())
	}
}

func (s slot) read(set kernel.Set, dst, block []float32) {
	if s.in*s.taps == 1 {
		copy(dst, s.of(block))
		return
	}
	s.planes(func(at, torch, lines, step int) {
		set.Transpose(dst[torch:], s.of(block)[at:], lines, s.out, s.in*s.taps, step)
	})
}

func (s slot) write(set kernel.Set, block, src []float32) {
	if s.in*s.taps == 1 {
		copy(s.of(block), src)
		return
	}
	s.planes(func(at, torch, lines, step int) {
		set.Transpose(s.of(block)[at:], src[torch:], s.out, lines, step, s.in*s.taps)
	})
}
