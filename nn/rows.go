package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/tensor"
)

// trainingRow returns the graph at a batch of one, with only its first output.
// rowShapes has the shape of one row of some inputs, and must have those with free sizes.
func (n *Net) trainingRow(rowShapes map[string][]int) (*graph.Graph, error) {
	if g, err := n.oneRow(); err == nil && len(rowShapes) == 0 {
		return g, nil
	}
	shapes, err := n.oneRowShapes(rowShapes)
	if err != nil {
		return nil, err
	}
	if names := passes.ShapeInputs(n.graph); len(names) > 0 {
		return nil, fmt.Errorf("the network cannot be trained, since the values of input %q decide a shape", names[0])
	}
	g, err := passes.Specialize(n.graph, shapes, nil)
	if err != nil {
		return nil, n.explain(err, shapes)
	}
	if len(g.Outputs) == 0 {
		return nil, errors.New("the network has no output")
	}
	g.Outputs = g.Outputs[:1]
	g.Prune()
	if out := g.Outputs[0].Node; out.DType != tensor.F32 || len(out.Shape) == 0 || out.Shape[0] != 1 {
		return nil, fmt.Errorf("a loss needs a row of float32 from each row of input, and output %q is %v%v for one",
			g.Outputs[0].Name, out.DType, out.Shape)
	}
	return g, nil
}

// oneRowShapes returns the shape of each input at a batch of one.
func (n *Net) oneRowShapes(rowShapes map[string][]int) (map[string][]int, error) {
	shapes := map[string][]int{}
	for i, p := range n.graph.Inputs {
		row, given := rowShapes[p.Name]
		switch {
		case given:
		case i == 0:
			row = n.input
		default:
			row = rowShape(n.graph.Inputs[i:])
		}
		if !graph.Known(row) || graph.Size(row) == 0 {
			return nil, fmt.Errorf("input %q has rows of shape %v: TrainingConfig.Inputs fixes the free sizes", p.Name, row)
		}
		shapes[p.Name] = append([]int{1}, row...)
	}
	for name := range rowShapes {
		if shapes[name] == nil {
			return nil, fmt.Errorf("the model has no input %q", name)
		}
	}
	return shapes, n.checkShapes(shapes, false)
}

// An inputFeed checks the inputs of batches for training, and lays them out for an executor.
type inputFeed struct {
	ports  []Port // each Shape is that of the last batch
	arrays [][]byte
}

// newInputFeed returns the feed of a program's inputs.
func newInputFeed(program *graph.Graph) inputFeed {
	return inputFeed{ports: describe(program.Inputs), arrays: make([][]byte, len(program.Inputs))}
}

// takesFloats reports whether there is one input, of float32.
func (f *inputFeed) takesFloats() bool { return len(f.ports) == 1 && f.ports[0].DType == tensor.F32 }

// named puts some inputs in the feed's arrays, and returns their number of rows.
func (f *inputFeed) named(inputs map[string]tensor.Tensor) (rows int, err error) {
	for i, p := range f.ports {
		t, ok := inputs[p.Name]
		if !ok {
			return 0, fmt.Errorf("input %q is missing", p.Name)
		}
		if i == 0 {
			rows = t.Len() / graph.Size(p.Shape[1:])
		}
		p.Shape[0] = rows
		if t.DType() != p.DType || !t.HasShape(p.Shape...) {
			return 0, fmt.Errorf("input %q must be %v%v, found %v", p.Name, p.DType, p.Shape, t)
		}
		f.arrays[i] = t.Bytes()
	}
	for name := range inputs {
		if !slices.ContainsFunc(f.ports, func(p Port) bool { return p.Name == name }) {
			return 0, fmt.Errorf("the model has no input %q", name)
		}
	}
	return rows, nil
}
