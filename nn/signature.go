package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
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
func (n *Net) Signature() Signature {
	s := Signature{Inputs: describe(n.graph.Inputs), Outputs: describe(n.graph.Outputs), Batched: n.batched()}
	if s.Batched {
		for _, p := range slices.Concat(s.Inputs, s.Outputs) {
			p.Shape[0] = graph.Unknown // even where a file fixes it at 1
		}
	}
	return s
}

func describe(ports []graph.Port) (described []Port) {
	for _, p := range ports {
		symbols := make([]string, len(p.Node.Shape))
		copy(symbols, p.Symbols)
		described = append(described, Port{p.Name, p.Node.DType, slices.Clone(p.Node.Shape), symbols})
	}
	return described
}

// ErrInput is in the chain of an error that the inputs caused: by a name, a type, a shape, or an index out of range.
var ErrInput = errors.New("bad input")

// shapesOf returns the shapes of inputs, or an error unless they have the names and types of the Net's.
func (n *Net) shapesOf(inputs map[string]tensor.Tensor) (map[string][]int, error) {
	var names []string
	for _, p := range n.graph.Inputs {
		names = append(names, p.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the model has no input %q: it takes %s", name, shortList(names))
		}
	}
	shapes := map[string][]int{}
	for _, p := range n.graph.Inputs {
		t, ok := inputs[p.Name]
		if !ok {
			return nil, fmt.Errorf("input %q is missing: the model takes %s", p.Name, shortList(names))
		}
		if t.DType() != p.Node.DType {
			return nil, fmt.Errorf("input %q must be %v, found %v", p.Name, p.Node.DType, t.DType())
		}
		shapes[p.Name] = t.Shape()
	}
	return shapes, nil
}

// checkShapes returns an error unless each input has the sizes that the Net fixes, but for the first if it is batched.
// Sizes that merely share a name may differ, since exporters name them carelessly.
func (n *Net) checkShapes(shapes map[string][]int, batched bool) error {
	for _, p := range n.graph.Inputs {
		want := slices.Clone(p.Node.Shape)
		if batched {
			want[0] = graph.Unknown
		}
		if !graph.Admits(want, shapes[p.Name]) {
			return fmt.Errorf("input %q must have shape %v, where -1 is free, found %v", p.Name, want, shapes[p.Name])
		}
	}
	return nil
}

// explain puts the likely cause before an error from within the graph: sizes that share a name, and differ.
func (n *Net) explain(err error, shapes map[string][]int) error {
	type use struct {
		input string
		size  int
	}
	first := map[string]use{}
	for _, p := range n.graph.Inputs {
		for axis, symbol := range p.Symbols {
			size := shapes[p.Name][axis]
			earlier, seen := first[symbol]
			if symbol != "" && seen && earlier.size != size {
				return fmt.Errorf("%s is %d in %q and %d in %q: %w", symbol, earlier.size, earlier.input, size, p.Name, err)
			}
			first[symbol] = use{p.Name, size}
		}
	}
	return err
}
