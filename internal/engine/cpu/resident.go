package cpu

import (
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

// Inference reads a large weight only from its packed copy. If that has the same numbers in another order, the memory
// of the slot is given back, so that a model is not held twice. Whatever needs the slot later unpacks it again.

// A residence says whether a parameter's values are in its slot.
type residence struct {
	sync.Mutex
	pinned bool                // some plan reads the slot itself, so the values stay there for good
	unpack func(dst []float32) // if not nil, it fills the slot from a packed copy
}

func (r *residence) away() bool { return r.unpack != nil && !r.pinned }

// borrow calls use while a parameter's values are in its slot. Nothing else may change them meanwhile.
func (e *cpu) borrow(p *graph.Param, use func(r *residence)) {
	r, values := e.residences[p], e.slots[p].of(e.weights)
	r.Lock()
	defer r.Unlock()
	if r.away() {
		r.unpack(values)
	}
	use(r)
	if r.away() {
		memory.Release(executor.Bytes(values))
	}
}

// pinned returns a parameter's slot, which has its current values from now on.
func (e *cpu) pinned(p *graph.Param) []float32 {
	e.borrow(p, func(r *residence) { r.pinned = true })
	return e.slots[p].of(e.weights)
}

// movable returns the parameter whose slot is a large layer's matrix as it stands, or else nil.
func (c *compiler) movable(layer *graph.Node) *graph.Param {
	const least = 32 << 10 // elements
	weight := layer.In[1]
	if c.training() || groupsOf(layer) > 1 || layer.Fused.Norm != nil || layer.Fused.Scale != nil {
		return nil
	}
	if graph.Size(weight.Shape) < least {
		return nil
	}
	if p := weight.Param(); p != nil && p.Role == graph.Matrix {
		return p
	}
	if isTransposedMatrix(weight) && weight.In[0].Op == graph.Parameter && weight.In[0].Param().Role != graph.Matrix {
		return weight.In[0].Param()
	}
	return nil
}

// move appends a step that packs a parameter for a product, and gives back the memory of its slot.
func (c *compiler) move(m *product, dst *buffer, p *graph.Param) {
	steps := c.apart(func() { c.pack(m, dst, fixed(c.slots[p].of(c.weights)), offsets(m.depth, m.cols)) })
	unpack := m.unpacker(dst.data)
	c.add(step{lead: func() (err error) {
		c.borrow(p, func(r *residence) {
			err = c.run(steps)
			r.unpack = unpack
		})
		return err
	}})
}

// unpacker returns the inverse of packing a whole matrix.
func (m *product) unpacker(packed []float32) func(dst []float32) {
	return func(dst []float32) {
		for line := range m.depth {
			for first := 0; first < m.cols; first += m.panel {
				copy(dst[line*m.cols+first:(line+1)*m.cols], packed[first*m.depth+line*m.panel:][:m.panel])
			}
		}
	}
}
