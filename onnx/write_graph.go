package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Opset 20 is the first that has all of a graph's operations but for a few, such as Gelu. ONNX Runtime 1.17 runs it.
const (
	writtenOpset = 20
	writtenIR    = 9
)

// An exporter spells a graph in ONNX's operators.
type exporter struct {
	// spelled, if set, is called with each operation, and the nodes that it has just become.
	spelled func(n *graph.Node, nodes []proto.Node) error

	from  graph.Graph
	to    proto.Graph
	names map[*graph.Node]string // of each node's value
	taken map[string]bool        // the names of values
	flat  map[*graph.Node]bool   // the Constants that are written as vectors
	opset int64
	layer string // the name of the node that is being spelled
	err   error  // the first
}

func newExporter(g *graph.Graph) *exporter {
	needed := *g
	needed.Nodes = slices.Clone(g.Nodes)
	needed.Prune()
	return &exporter{
		from: needed, opset: writtenOpset,
		names: map[*graph.Node]string{}, taken: map[string]bool{}, flat: flatConstants(&needed),
	}
}

// export returns the whole file, but for its metadata and its initializers, which are the parameters.
func (e *exporter) export() (*proto.Model, error) {
	for _, p := range e.from.Params {
		e.taken[p.Name] = true
	}
	for _, p := range e.from.Inputs {
		e.taken[p.Name] = true
		e.names[p.Node] = p.Name
		e.to.Inputs = append(e.to.Inputs, describePort(p))
	}
	for _, p := range e.from.Outputs {
		e.taken[p.Name] = true
		e.to.Outputs = append(e.to.Outputs, describePort(p))
	}

	for _, n := range e.from.Nodes {
		e.node(n)
		if e.err != nil {
			return nil, n.Blame(e.err)
		}
	}
	for _, p := range e.from.Outputs {
		if e.names[p.Node] != p.Name { // it is a leaf, or another output too
			e.op("Identity", e.names[p.Node]).Outputs[0] = p.Name
		}
	}
	e.to.Name = "model"
	opsets := []proto.Opset{{Version: e.opset}}
	return &proto.Model{IRVersion: writtenIR, Producer: "gaggle", Graph: &e.to, Opsets: opsets}, nil
}

func describePort(p graph.Port) proto.Value {
	dims := make([]proto.Dim, len(p.Node.Shape))
	for i, size := range p.Node.Shape {
		if size != graph.Unknown {
			dims[i].Size = new(int64(size))
		} else if p.Symbols != nil {
			dims[i].Symbol = p.Symbols[i]
		}
	}
	t := &proto.TensorType{DataType: proto.DataTypeOf(p.Node.DType), Shape: &proto.Shape{Dims: dims}}
	return proto.Value{Name: p.Name, Type: proto.Type{Tensor: t}}
}

// node adds what one of the graph's nodes becomes.
func (e *exporter) node(n *graph.Node) {
	e.layer = n.Name
	switch n.Op {
	case graph.Input:
	case graph.Parameter:
		e.names[n] = n.Param().Name
	case graph.Constant:
		t, _ := n.Const()
		if e.flat[n] {
			t, e.err = tensor.FromBytes(n.DType, []int{t.Len()}, t.Bytes())
		}
		e.names[n] = e.constant(t)
	default:
		e.operation(n)
	}
}

// operation spells an operation. Its value is the last output of the last node that it becomes.
func (e *exporter) operation(n *graph.Node) {
	first := len(e.to.Nodes)
	e.spell(n, e.operands(n))
	if e.err != nil {
		return
	}
	outputs := e.to.Nodes[len(e.to.Nodes)-1].Outputs
	value := &outputs[len(outputs)-1]
	for _, p := range e.from.Outputs {
		if p.Node == n {
			*value = p.Name
			break
		}
	}
	e.names[n] = *value
	if e.spelled != nil {
		e.err = e.spelled(n, e.to.Nodes[first:])
	}
}

func (e *exporter) operands(n *graph.Node) []string {
	names := make([]string, len(n.In))
	for i, in := range n.In {
		names[i] = e.names[in]
	}
	return names
}

// newName returns a name that no value has.
func (e *exporter) newName() string {
	name := fmt.Sprint("v", len(e.taken))
	for e.taken[name] {
		name += "_"
	}
	e.taken[name] = true
	return name
}

// An addedNode is a node that was just added. It is valid until the next one is.
type addedNode struct{ *proto.Node }

// op adds a node with one output. Its name is its layer's, and then a slash and a part that makes it unique.
func (e *exporter) op(operator string, inputs ...string) addedNode {
	name := fmt.Sprintf("%s/%s_%d", e.layer, operator, len(e.to.Nodes))
	outputs := []string{e.newName()}
	e.to.Nodes = append(e.to.Nodes, proto.Node{Op: operator, Name: name, Inputs: inputs, Outputs: outputs})
	return addedNode{&e.to.Nodes[len(e.to.Nodes)-1]}
}

// out returns the name of the node's value.
func (n addedNode) out() string { return n.Outputs[0] }

// with adds an attribute, from a bool, an int, a float64, a string, a []int or a tensor. An empty list is left out.
func (n addedNode) with(name string, value any) addedNode {
	a := proto.Attribute{Name: name}
	switch v := value.(type) {
	case bool:
		a.Kind, a.Int = proto.Int, new(int64(0))
		if v {
			*a.Int = 1
		}
	case int:
		a.Kind, a.Int = proto.Int, new(int64(v))
	case float64:
		a.Kind, a.Float = proto.Float, new(float32(v))
	case string:
		a.Kind, a.String = proto.String, &v
	case []int:
		if len(v) == 0 {
			return n
		}
		a.Kind, a.Ints = proto.Ints, int64s(v)
	case tensor.Tensor:
		a.Kind, a.Tensor = proto.TensorKind, new(proto.TensorOf("", v))
	}
	n.Attributes = append(n.Attributes, a)
	return n
}

func int64s(values []int) []int64 {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return wide
}

// constant adds a Constant node, and returns the name of its value. An initializer would be read back as a weight.
func (e *exporter) constant(t tensor.Tensor) string { return e.op("Constant").with("value", t).out() }

// floats adds a constant of float32s or float64s. With no shape it is a scalar.
func (e *exporter) floats(dtype tensor.DType, shape []int, values ...float64) string {
	data := tensor.Of(values).Bytes()
	if dtype == tensor.F32 {
		narrow := make([]float32, len(values))
		for i, v := range values {
			narrow[i] = float32(v)
		}
		data = tensor.Of(narrow).Bytes()
	}
	t, err := tensor.FromBytes(dtype, shape, data)
	e.err = errors.Join(e.err, err)
	return e.constant(t)
}
