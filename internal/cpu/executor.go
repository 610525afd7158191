// Package cpu runs graphs on the processor.
//
// Compiling lowers each node to steps over buffers in one block of memory. Running replays the steps, and
// allocates nothing. Threads share a step only along outputs, or along groups that the shapes fix, so their
// number never changes a result.
package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/executor"
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

type cpu struct {
	set     kernel.Set
	params  []*graph.Param
	slots   map[*graph.Param]slot
	weights []float32
}

// New returns an executor whose weights are zero. Gradient buckets follow the order of params,
// which should be that of their first use.
func New(set kernel.Set, params []*graph.Param) executor.Executor {
	e, size := &cpu{set: set, params: params, slots: map[*graph.Param]slot{}}, 0
	for _, p := range params {
		s := slot{offset: size, out: p.Shape[0], in: 1, taps: 1}
		if len(p.Shape) > 1 {
			s.in, s.taps = p.Shape[1], graph.Size(p.Shape[2:])
		}
		e.slots[p] = s
		size += roundUp(s.size(), cacheLine)
	}
	e.weights = aligned(size)
	return e
}

func (e *cpu) Read(p *graph.Param, dst []float32) error {
	e.slots[p].read(dst, e.weights)
	return nil
}

func (e *cpu) Write(p *graph.Param, src []float32) error {
	s := e.slots[p]
	stored := s.of(e.weights)
	s.each(func(at, torch int) { stored[at] = src[torch] })
	return nil
}

// A slot is a parameter's place in the flat blocks of weights, gradients and velocities.
// PyTorch's [out][in][taps] is kept as [taps][in][out], with out padded by zeros to whole vectors.
type slot struct{ offset, out, in, taps int }

func (s slot) pitch() int { return roundUp(s.out, kernel.Lanes) }

func (s slot) size() int { return s.taps * s.in * s.pitch() }

func (s slot) of(block []float32) []float32 { return block[s.offset:][:s.size():s.size()] }

func (s slot) read(dst, block []float32) {
	stored := s.of(block)
	s.each(func(at, torch int) { dst[torch] = stored[at] })
}

// each visits every element, with its index in the slot and in PyTorch's layout.
func (s slot) each(visit func(at, torch int)) {
	for tap := range s.taps {
		for i := range s.in {
			line := (tap*s.in + i) * s.pitch()
			for o := range s.out {
				visit(line+o, (o*s.in+i)*s.taps+tap)
			}
		}
	}
}
