package cpu

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/tensor"
)

// weight returns the value of a Shared node in PyTorch's order, followed by zeros up to a whole vector.
// It returns nil for nil. The data is there at once, but is current only during a run.
func (c *compiler) weight(n *graph.Node) *buffer {
	if n == nil {
		return nil
	}
	for n.Op == graph.Reshape {
		n = n.In[0]
	}
	if p := n.Param(); p != nil && p.Role != graph.Matrix {
		return fixed(c.pinned(p))
	}
	if c.shared[n] == nil {
		c.checkEvaluation(n)
		data := c.owned(roundUp(ceilDiv(n.Bytes(), 4), kernel.Lanes))
		c.shared[n] = fixed(data)
		c.refreshes = append(c.refreshes, func() error {
			t, err := c.evaluate(n, map[*graph.Node]tensor.Tensor{})
			copy(executor.Bytes(data), t.Bytes())
			return err
		})
	}
	return c.shared[n]
}

// evaluate computes a Shared node from the current weights. known holds those that it has computed so far.
func (e *cpu) evaluate(n *graph.Node, known map[*graph.Node]tensor.Tensor) (tensor.Tensor, error) {
	if t, ok := known[n]; ok {
		return t, nil
	}
	if t, ok := n.Const(); ok {
		return t, nil
	}
	if p := n.Param(); p != nil {
		values := e.pinned(p)[:graph.Size(p.Shape)]
		if p.Role == graph.Matrix {
			values = make([]float32, len(values))
			e.slots[p].read(e.set, values, e.weights)
		}
		return tensorOf(n, executor.Bytes(values)), nil
	}

	in := make([]tensor.Tensor, len(n.In))
	for i, operand := range n.In {
		var err error
		in[i], err = e.evaluate(operand, known)
		if err != nil {
			return in[i], err
		}
	}
	t, err := n.Eval(in)
	known[n] = t
	return t, err
}

// matrix returns the weight of a Conv or a Linear, laid out as in a slot. It may append a step that makes it so.
func (c *compiler) matrix(n *graph.Node) *buffer {
	if p := n.Param(); p != nil && p.Role == graph.Matrix {
		return fixed(c.pinned(p))
	}
	if isTransposedMatrix(n) {
		return c.weight(n.In[0])
	}
	c.checkEvaluation(n)
	s := matrixSlot(n.Shape)
	dst := c.buffer(s.size())
	c.add(step{lead: func() error {
		t, err := c.evaluate(n, map[*graph.Node]tensor.Tensor{})
		if err != nil {
			return err
		}
		clear(dst.data)
		s.write(c.set, dst.data, executor.Floats(t.Bytes()))
		return nil
	}})
	return dst
}

// isTransposedMatrix reports whether a weight is the transpose of an array that lies as its slot would.
func isTransposedMatrix(n *graph.Node) bool {
	return n.Op == graph.Transpose && slices.Equal(n.Attr.([]int), []int{1, 0}) && n.Shape[0]%kernel.Lanes == 0
}

// A derived array is computed from weights alone, and again only after they change.
type derived struct {
	data    []float32
	mu      sync.Mutex
	version atomic.Uint64
}

// A derivation names a derived array that all the plans for inference share.
// Without weights it names none, and each plan has its own.
type derivation struct {
	weights string
	form    int
}

// derivationOf names what is made of a layer's weight and of the factors that are folded into it. It does so only for
// parameters as they are, whose number is bounded. Anything else may differ with each shape of input.
func derivationOf(layer *graph.Node) (d derivation) {
	sources := []*graph.Node{layer.In[1]}
	if norm := layer.Fused.Norm; norm != nil {
		sources = append(sources, norm.In[1], norm.In[4])
		d.weights = fmt.Sprint(norm.Attr)
	}
	if layer.Fused.Scale != nil {
		sources = append(sources, layer.Fused.Scale)
	}
	for _, n := range sources {
		for ; n.Op == graph.Reshape || n.Op == graph.Transpose; n = n.In[0] {
			d.weights += fmt.Sprint(n.Op, n.Attr, n.Shape)
		}
		if n.Op != graph.Parameter {
			return derivation{}
		}
		d.weights += fmt.Sprintf("%p,", n.Param())
	}
	if w, ok := layer.Attr.(graph.Window); ok && w.Groups > 1 {
		d.weights += fmt.Sprint(w.Groups)
	}
	return d
}

// derive returns an array of some size, and lets fill append the steps that compute it from the weights.
func (c *compiler) derive(key derivation, size int, fill func(dst *buffer)) *buffer {
	if !c.checkOffsets("its packed weight", float64(size)) {
		return &buffer{}
	}
	if c.training() {
		dst := c.buffer(size)
		fill(dst)
		return dst
	}
	d := c.derivedFor(key, size)
	dst := fixed(d.data)
	steps := c.apart(func() { fill(dst) })
	c.add(step{lead: func() error {
		version := c.version.Load()
		if d.version.Load() == version || c.batch.Rows == 0 {
			return nil
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.version.Load() == version {
			return nil
		}
		if err := c.run(steps); err != nil {
			return err
		}
		d.version.Store(version)
		return nil
	}})
	return dst
}

func (c *compiler) derivedFor(key derivation, size int) *derived {
	if key.weights == "" {
		return &derived{data: c.owned(size)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.derived[key] == nil {
		if err := memory.Check("the packed weights", 4*size); err != nil {
			c.fail(err)
			return &derived{}
		}
		c.derived[key] = &derived{data: aligned(size)}
	}
	return c.derived[key]
}
