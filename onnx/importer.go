package onnx

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// maxNodes bounds the work of an import, counted in the graph's nodes. Functions that call each other twice would
// otherwise let a tiny file grow without end.
const maxNodes = 1 << 19

// An importer builds the graph of a model.
//
// An operator is spelled in many steps, each of which reads the shapes of the last. So a failure does not return: it
// panics with a refusal, which importGraph turns back into an error.
type importer struct {
	b         graph.Builder
	load      loader
	functions map[functionName]*proto.Function

	weights map[string]tensor.Tensor
	tensors map[*proto.Tensor]*graph.Node // those that are loaded
	spent   int                           // towards maxNodes, in bytes
	current *proto.Node                   // for errors; nil outside any node
}

type refusal struct{ error }

// importGraph returns a model's graph, and the values of its Params.
func importGraph(m *proto.Model, load loader) (g *graph.Graph, weights map[string]tensor.Tensor, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = r.error
		default:
			panic(r)
		}
	}()
	im := &importer{
		load:      load,
		functions: functionsOf(m),
		weights:   map[string]tensor.Tensor{},
		tensors:   map[*proto.Tensor]*graph.Node{},
	}
	im.checkOperators(m.Graph)
	s := newScope(im.opset(m.Opsets, 0))
	im.declare(s, m.Graph)
	im.inputs(s, m.Graph.Inputs)
	im.nodes(s, m.Graph.Nodes)
	im.outputs(s, m.Graph.Outputs)
	im.settleParams()
	return new(im.b.Graph), im.weights, nil // a pointer into im would keep all that it has loaded
}

// fail refuses the model, and names the current node. It does not return.
func (im *importer) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if n := im.current; n != nil {
		err = fmt.Errorf("node %q (%s): %w", nodeName(n), operatorName(n), err)
	}
	panic(refusal{err})
}

// check refuses the model if there is an error.
func (im *importer) check(err error) {
	if err != nil {
		im.fail("%w", err)
	}
}

// nodeBytes is about what a node of the graph takes.
const nodeBytes = 512

// spend counts the memory, or the like amount of work, that the import has come to.
func (im *importer) spend(bytes int) {
	im.spent += bytes
	if im.spent > maxNodes*nodeBytes {
		im.fail("the graph is too large: expected at most %d operations", maxNodes)
	}
}

func nodeName(n *proto.Node) string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return n.Outputs[0]
	}
	return n.Name
}

// nodes spells each node, and defines its outputs.
func (im *importer) nodes(s *scope, nodes []proto.Node) {
	outer := im.current
	for i := range nodes {
		n := &nodes[i]
		im.current = n
		im.spend(nodeBytes/8*(1+len(n.Inputs)+len(n.Outputs)+len(n.Attributes)) + len(n.Name))
		c := newCall(im, s, n)
		if f := im.functions[calledName(n)]; f != nil {
			c.inline(f)
		} else {
			c.spell()
		}
		for i, name := range n.Outputs {
			im.define(s, name, value{node: c.results[i], maker: n})
		}
	}
	im.current = outer
}

// initializer returns the node of a named tensor. Floats are weights, unless there is only one and it is no bias.
func (im *importer) initializer(t *proto.Tensor) *graph.Node {
	if n := im.tensors[t]; n != nil {
		return n
	}
	dtype, _ := t.DataType.DType()
	_, taken := im.weights[t.Name]                                      // in a branch or a loop
	isBias := len(t.Shape()) == 1 && strings.HasSuffix(t.Name, ".bias") // as of a layer with one output
	single := graph.Size(t.Shape()) <= 1 && proto.Map(t.Metadata)[paramKey] == "" && !isBias
	if widened(dtype) != tensor.F32 || single || taken {
		return im.constant(t)
	}
	im.weights[t.Name] = im.value(t)
	im.tensors[t] = im.checked(im.b.Param(&graph.Param{Name: t.Name, Shape: t.Shape()}))
	return im.tensors[t]
}

// constant returns a node that holds a copy of a tensor.
func (im *importer) constant(t *proto.Tensor) *graph.Node {
	if im.tensors[t] == nil {
		im.tensors[t] = im.checked(im.b.Const(im.own(im.value(t))))
	}
	return im.tensors[t]
}

func (im *importer) value(t *proto.Tensor) tensor.Tensor {
	if len(t.Dims) > graph.MaxRank {
		im.fail("tensor %q has %d axes: expected at most %d", t.Name, len(t.Dims), graph.MaxRank)
	}
	v, err := im.load(t)
	if err != nil {
		im.fail("tensor %q: %w", t.Name, err)
	}
	return v
}

// own returns a copy of t that outlives the file's bytes, with half floats widened.
func (im *importer) own(t tensor.Tensor) tensor.Tensor {
	var err error
	if widened(t.DType()) == t.DType() {
		t, err = tensor.FromBytes(t.DType(), t.Shape(), bytes.Clone(t.Bytes()))
	} else {
		cast := graph.Node{Op: graph.Cast, Attr: tensor.F32, DType: tensor.F32, Shape: t.Shape()}
		t, err = cast.Eval([]tensor.Tensor{t})
	}
	im.check(err)
	return t
}

// widened returns the type in which the graph holds values of a type.
func widened(dtype tensor.DType) tensor.DType {
	if dtype == tensor.F16 || dtype == tensor.BF16 {
		return tensor.F32
	}
	return dtype
}

// fix turns n into a Constant if it is a Parameter, for a value that training must not change, and returns it.
func (im *importer) fix(n *graph.Node) *graph.Node {
	if p := n.Param(); p != nil {
		n.Op, n.Attr = graph.Constant, im.own(im.weights[p.Name])
	}
	return n
}

// settleParams drops what no output needs, and makes Constants of the weights on which a shape depends.
func (im *importer) settleParams() {
	g := &im.b.Graph
	g.Prune()
	static := map[*graph.Node]bool{}
	used := map[*graph.Param]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if static[n] {
			im.fix(n)
		}
		used[n.Param()] = true
		for i, in := range n.In {
			inherited := static[n] && n.Op != graph.Shape
			static[in] = static[in] || inherited || slices.Contains(n.Op.Def().Static, i)
		}
	}
	g.Params = slices.DeleteFunc(g.Params, func(p *graph.Param) bool {
		if !used[p] {
			delete(im.weights, p.Name)
		}
		return !used[p]
	})
}

// The versions of the standard's operators that are known.
const oldestOpset, newestOpset = 7, 26

// opset returns the version of the standard's operators in a list, or else the outer one.
func (im *importer) opset(opsets []proto.Opset, outer int) int {
	version := 0
	for _, o := range opsets {
		if !isStandard(o.Domain) {
			continue
		}
		version = int(o.Version)
		if version < oldestOpset || version > newestOpset {
			im.fail("the opset is %d: expected %d to %d", version, oldestOpset, newestOpset)
		}
	}
	return cmp.Or(version, outer)
}
