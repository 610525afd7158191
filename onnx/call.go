package onnx

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A call is a node of the file, while it is being spelled.
type call struct {
	*importer
	scope *scope
	node  *proto.Node

	attributes map[string]*proto.Attribute // those that have not been read
	read       map[int]bool                // inputs
	results    map[int]*graph.Node         // by output
}

func newCall(im *importer, s *scope, n *proto.Node) *call {
	c := &call{
		importer: im, scope: s, node: n,
		attributes: map[string]*proto.Attribute{}, read: map[int]bool{}, results: map[int]*graph.Node{},
	}
	for i, a := range n.Attributes {
		if a.Ref == "" {
			c.attributes[a.Name] = &n.Attributes[i]
		} else if argument := s.arguments[a.Ref]; argument != nil {
			c.attributes[a.Name] = argument
		}
	}
	return c
}

// spell applies the node's operator.
func (c *call) spell() {
	if c.scope.opset == 0 && isStandard(c.node.Domain) {
		c.fail("the file does not say which opset it uses")
	}
	spell := operators[operatorName(c.node)]
	if spell == nil { // in a graph that is a function's default
		c.fail("the operator is not supported")
	}
	c.b.Name = c.node.Name
	c.results[0] = spell(c)
	if len(c.attributes) > 0 {
		c.fail("these attributes are not supported: %q", slices.Sorted(maps.Keys(c.attributes)))
	}
	for i, name := range c.node.Inputs {
		if name != "" && !c.read[i] {
			c.fail("input %d, %q, is not supported", i, name)
		}
	}
}

// in returns an input that must be there.
func (c *call) in(i int) *graph.Node {
	n := c.optional(i)
	if n == nil {
		c.fail("input %d is missing", i)
	}
	return n
}

// optional returns an input, or nil if it is absent.
func (c *call) optional(i int) *graph.Node {
	n := c.any(i)
	if n != nil && n.Op == sequenceOp {
		c.fail("input %d is a sequence: expected a tensor", i)
	}
	return n
}

// any returns an input, which may be a sequence, or nil if it is absent.
func (c *call) any(i int) *graph.Node {
	if i >= len(c.node.Inputs) || c.node.Inputs[i] == "" {
		return nil
	}
	c.read[i] = true
	if v, ok := c.scope.find(c.node.Inputs[i]); ok && v == (value{}) { // the function's caller left it out
		return nil
	}
	return c.lookup(c.scope, c.node.Inputs[i])
}

// all returns every input. There is at least one.
func (c *call) all() []*graph.Node {
	inputs := make([]*graph.Node, max(len(c.node.Inputs), 1))
	for i := range inputs {
		inputs[i] = c.in(i)
	}
	return inputs
}

// index returns an input of int32s or int64s, as int64s.
func (c *call) index(i int) *graph.Node {
	n := c.in(i)
	if n.DType != tensor.I32 && n.DType != tensor.I64 {
		c.fail("input %d is %v: expected int32 or int64", i, n.DType)
	}
	return c.cast(n, tensor.I64)
}

// list returns int64s that older opsets give as an attribute, and newer ones as an input. It is nil if they are absent.
func (c *call) list(name string, i int) *graph.Node {
	if c.has(name) {
		return c.vector(c.ints(name, nil)...)
	}
	if c.optional(i) == nil {
		return nil
	}
	return c.index(i)
}

// wants reports whether the node has a name for an output.
func (c *call) wants(i int) bool { return i < len(c.node.Outputs) && c.node.Outputs[i] != "" }

// has reports whether an attribute is there, and has not been read.
func (c *call) has(name string) bool { return c.attributes[name] != nil }

// attribute reads an attribute that must be there.
func (c *call) attribute(name string, kind proto.Kind) *proto.Attribute {
	a := c.attributes[name]
	if a == nil {
		c.fail("the attribute %s is missing", name)
	}
	if a.Kind != kind {
		c.fail("the attribute %s is of type %d: expected %d", name, a.Kind, kind)
	}
	delete(c.attributes, name)
	c.spend(8*len(a.Ints) + 4*len(a.Floats) + len(valueOf(a.String)))
	return a
}

// ignore accepts attributes that make no difference here.
func (c *call) ignore(names ...string) {
	for _, name := range names {
		delete(c.attributes, name)
	}
}

func valueOf[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// required reads an integer attribute that has no default.
func (c *call) required(name string) int { return int(valueOf(c.attribute(name, proto.Int).Int)) }

// int reads an attribute, or returns its default, as do the next few.
func (c *call) int(name string, usual int) int {
	if !c.has(name) {
		return usual
	}
	return c.required(name)
}

func (c *call) bool(name string, usual bool) bool {
	if !c.has(name) {
		return usual
	}
	v := c.required(name)
	if v != 0 && v != 1 {
		c.fail("%s is %d: expected 0 or 1", name, v)
	}
	return v == 1
}

func (c *call) float(name string, usual float64) float64 {
	if !c.has(name) {
		return usual
	}
	return float64(valueOf(c.attribute(name, proto.Float).Float))
}

func (c *call) ints(name string, usual []int) []int {
	if !c.has(name) {
		return usual
	}
	var ints []int
	for _, v := range c.attribute(name, proto.Ints).Ints {
		ints = append(ints, int(v))
	}
	return ints
}

// choice reads an attribute that has one of some values. The first is its default.
func (c *call) choice(name string, values ...string) string {
	if !c.has(name) {
		return values[0]
	}
	v := valueOf(c.attribute(name, proto.String).String)
	if !slices.Contains(values, v) {
		c.fail("%s is %q: expected one of %q", name, v, values)
	}
	return v
}

// floats returns a constant vector of an attribute that must be there.
func (c *call) floats(name string) *graph.Node {
	return c.checked(c.b.Const(tensor.Of(c.attribute(name, proto.Floats).Floats)))
}

// dtype reads an attribute that names an element type.
func (c *call) dtype(name string) tensor.DType {
	dtype, err := proto.DataType(c.required(name)).DType()
	c.check(err)
	return dtype
}

// axis reads the attribute "axis", and returns it as counted from the start.
func (c *call) axis(usual, rank int) int {
	axis := c.int("axis", usual)
	if axis < -rank || axis >= rank {
		c.fail("there is no axis %d among %d", axis, rank)
	}
	return (axis + rank) % rank
}
