package onnx

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
)

// inputs adds the graph's inputs. Older files list their initializers among them.
func (im *importer) inputs(s *scope, inputs []proto.Value) {
	for _, in := range inputs {
		if s.values[in.Name].initializer != nil {
			continue
		}
		t := in.Type.Tensor
		if t == nil || t.Shape == nil || len(t.Shape.Dims) > graph.MaxRank || in.Name == "" {
			im.fail("input %q: expected a named tensor that declares its axes, at most %d", in.Name, graph.MaxRank)
		}
		dtype, err := t.DataType.DType()
		if err != nil {
			im.fail("input %q: %w", in.Name, err)
		}
		shape, symbols := sizesOf(t.Shape)
		n := im.checked(im.b.Input(in.Name, dtype, shape, symbols))
		im.define(s, in.Name, value{node: im.cast(n, widened(dtype))})
	}
}

// sizesOf returns a declared shape, and the names of its free sizes.
func sizesOf(declared *proto.Shape) (shape []int, symbols []string) {
	for _, d := range declared.Dims {
		switch {
		case d.Size != nil && *d.Size >= 0:
			shape, symbols = append(shape, int(*d.Size)), append(symbols, "")
		case d.Symbol == "?" || d.Symbol == "None": // sizes with such a name need not be equal
			shape, symbols = append(shape, graph.Unknown), append(symbols, "")
		default:
			shape, symbols = append(shape, graph.Unknown), append(symbols, d.Symbol)
		}
	}
	return shape, symbols
}

// outputs adds the graph's outputs.
func (im *importer) outputs(s *scope, outputs []proto.Value) {
	if len(outputs) == 0 {
		im.fail("the graph has no outputs")
	}
	seen := map[string]bool{}
	for _, out := range outputs {
		if seen[out.Name] {
			im.fail("there are two outputs named %q", out.Name)
		}
		seen[out.Name] = true
		im.b.Output(out.Name, im.typed(im.lookup(s, out.Name), out), nil)
	}
	users := im.b.Users()
	for i, out := range outputs {
		if t := out.Type.Tensor; t != nil && t.Shape != nil {
			port := &im.b.Outputs[i]
			describe(port, t.Shape, len(users[port.Node]) == 0 && port.Node.Op != graph.Input)
		}
	}
}

// typed returns n in an output's declared type. That of a ZipMap is no tensor, and stays as it is.
func (im *importer) typed(n *graph.Node, out proto.Value) *graph.Node {
	if n.Op == sequenceOp {
		im.fail("output %q is a sequence: expected a tensor", out.Name)
	}
	if out.Type.Tensor == nil || out.Type.Tensor.DataType == 0 {
		return n
	}
	dtype, err := out.Type.Tensor.DataType.DType()
	if err != nil {
		im.fail("output %q: %w", out.Name, err)
	}
	if n.DType != widened(dtype) {
		im.fail("output %q is declared as %v, and computed as %v", out.Name, dtype, n.DType)
	}
	return im.cast(n, dtype)
}

// describe gives an output the declared names of its Unknown sizes, and if no other node depends on them, the sizes.
// They only describe it, since a plan infers every size again. The first is left free: a file whose batch was freed
// by editing its inputs still declares the old one here.
func describe(port *graph.Port, declared *proto.Shape, leaf bool) {
	sizes, symbols := sizesOf(declared)
	if len(sizes) != len(port.Node.Shape) {
		return
	}
	shape := slices.Clone(port.Node.Shape)
	elements := 1.0
	for i := range shape {
		if shape[i] != graph.Unknown {
			symbols[i] = ""
		} else if i > 0 {
			shape[i] = sizes[i]
		}
		elements *= float64(max(shape[i], 1))
	}
	port.Symbols = symbols
	if leaf && elements <= graph.MaxElements {
		port.Node.Shape = shape
	}
}
