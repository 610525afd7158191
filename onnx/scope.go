package onnx

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
)

// maxNesting bounds functions and branches within each other.
const maxNesting = 64

// A scope holds the names of a graph, a branch or a function's body.
type scope struct {
	values map[string]value
	outer  *scope // whose names a branch sees too
	opset  int
	depth  int
	// arguments has the attributes of the function that the scope is in.
	arguments map[string]*proto.Attribute
}

// A value is what a name stands for. With only a maker, it is an output that is not supported.
// The zero value is an input that was left out.
type value struct {
	node        *graph.Node
	initializer *proto.Tensor // is loaded when it is first read
	maker       *proto.Node   // nil for an input or an initializer
}

func newScope(opset int) *scope { return &scope{values: map[string]value{}, opset: opset} }

// declare defines a graph's initializers.
func (im *importer) declare(s *scope, g *proto.Graph) {
	if len(g.Sparse) > 0 {
		im.fail("sparse initializers are not supported")
	}
	for i := range g.Initializers {
		im.define(s, g.Initializers[i].Name, value{initializer: &g.Initializers[i]})
	}
}

func (im *importer) define(s *scope, name string, v value) {
	if name == "" {
		return
	}
	if _, taken := s.values[name]; taken {
		im.fail("two values are named %q", name)
	}
	im.spend(nodeBytes/8 + len(name))
	s.values[name] = v
}

// find returns what a name stands for, in a scope or those around it.
func (s *scope) find(name string) (value, bool) {
	for ; s != nil; s = s.outer {
		if v, ok := s.values[name]; ok {
			return v, true
		}
	}
	return value{}, false
}

func (im *importer) lookup(s *scope, name string) *graph.Node {
	im.spend(len(name))
	v, ok := s.find(name)
	switch {
	case !ok:
		im.fail("%q is read before anything defines it", name)
	case v.initializer != nil:
		return im.initializer(v.initializer)
	case v == value{}:
		im.fail("%q is an input that was left out", name)
	case v.node == nil:
		im.fail("%q is an output of %s that is not supported", name, operatorName(v.maker))
	}
	return v.node
}

// A functionName identifies a function of the file.
type functionName struct{ domain, name, overload string }

func calledName(n *proto.Node) functionName { return functionName{n.Domain, n.Op, n.Overload} }

func functionsOf(m *proto.Model) map[functionName]*proto.Function {
	functions := map[functionName]*proto.Function{}
	for i, f := range m.Functions {
		functions[functionName{f.Domain, f.Name, f.Overload}] = &m.Functions[i]
	}
	return functions
}

// nested returns an empty scope one level below the call's.
func (c *call) nested() *scope {
	s := newScope(c.scope.opset)
	s.depth = c.scope.depth + 1
	if s.depth > maxNesting {
		c.fail("functions and branches are nested over %d deep", maxNesting)
	}
	return s
}

// inline spells the body of a function in the place of its call.
func (c *call) inline(f *proto.Function) {
	if len(c.node.Inputs) > len(f.Inputs) || len(c.node.Outputs) > len(f.Outputs) {
		c.fail("the function has only %d inputs and %d outputs", len(f.Inputs), len(f.Outputs))
	}
	c.spend(nodeBytes / 8 * (len(f.Opsets) + len(f.Defaults) + len(f.Inputs)))
	s := c.nested()
	s.opset, s.arguments = c.opset(f.Opsets, s.opset), c.attributes
	for i, a := range f.Defaults {
		if s.arguments[a.Name] == nil {
			s.arguments[a.Name] = &f.Defaults[i]
		}
	}
	for i, name := range f.Inputs {
		c.define(s, name, value{node: c.any(i)})
	}
	c.nodes(s, f.Nodes)
	for i, name := range f.Outputs[:len(c.node.Outputs)] {
		c.results[i] = c.lookup(s, name)
	}
}
