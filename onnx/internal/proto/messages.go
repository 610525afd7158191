// Package proto holds the messages of an ONNX file as plain structs, and decodes and encodes them.
//
// A field's tag is its number in the standard's onnx.proto. Fields that have no meaning here, such as documentation,
// are left out and skipped. A zero value is not written, so a field whose presence matters is a pointer.
package proto

// A Model is a whole file.
type Model struct {
	IRVersion int64      `proto:"1"`
	Producer  string     `proto:"2"`
	Graph     *Graph     `proto:"7"`
	Opsets    []Opset    `proto:"8"`
	Metadata  []Entry    `proto:"14"`
	Functions []Function `proto:"25"`
}

// An Opset gives the version of a domain's operators. The standard's own domain is "".
type Opset struct {
	Domain  string `proto:"1"`
	Version int64  `proto:"2"`
}

// An Entry is a key and its value.
type Entry struct {
	Key   string `proto:"1"`
	Value string `proto:"2"`
}

// Map returns entries by key.
func Map(entries []Entry) map[string]string {
	m := map[string]string{}
	for _, e := range entries {
		m[e.Key] = e.Value
	}
	return m
}

// A Graph is a list of nodes, in which each follows those that it reads.
type Graph struct {
	Nodes        []Node   `proto:"1"`
	Name         string   `proto:"2"`
	Initializers []Tensor `proto:"5"`
	Inputs       []Value  `proto:"11"`
	Outputs      []Value  `proto:"12"`
	Sparse       [][]byte `proto:"15"` // sparse initializers, not decoded
	Metadata     []Entry  `proto:"16"`
}

// A Function is an operator that the file defines by others.
type Function struct {
	Name     string      `proto:"1"`
	Inputs   []string    `proto:"4"`
	Outputs  []string    `proto:"5"`
	Nodes    []Node      `proto:"7"`
	Opsets   []Opset     `proto:"9"`
	Domain   string      `proto:"10"`
	Defaults []Attribute `proto:"11"`
	Overload string      `proto:"13"`
}

// A Node applies an operator. The name of an absent input or output is "".
type Node struct {
	Inputs     []string    `proto:"1"`
	Outputs    []string    `proto:"2"`
	Name       string      `proto:"3"`
	Op         string      `proto:"4"`
	Attributes []Attribute `proto:"5"`
	Domain     string      `proto:"7"`
	Overload   string      `proto:"8"`
	Metadata   []Entry     `proto:"9"`
}

// An Attribute is a setting of a node. Its Kind says which field has the value.
type Attribute struct {
	Name    string    `proto:"1"`
	Float   *float32  `proto:"2"`
	Int     *int64    `proto:"3"`
	String  *string   `proto:"4"`
	Tensor  *Tensor   `proto:"5"`
	Graph   *Graph    `proto:"6"`
	Floats  []float32 `proto:"7"`
	Ints    []int64   `proto:"8"`
	Strings []string  `proto:"9"`
	Kind    Kind      `proto:"20"`
	Ref     string    `proto:"21"` // in a function, the caller's attribute that this one stands for
}

// A Kind is the type of an attribute.
type Kind int64

// The kinds that an Attribute can hold.
const (
	Float Kind = iota + 1
	Int
	String
	TensorKind
	GraphKind
	Floats
	Ints
	Strings
)

// A Value describes an input or an output of a graph.
type Value struct {
	Name string `proto:"1"`
	Type Type   `proto:"2"`
}

// A Type is the type of a value.
type Type struct {
	Tensor *TensorType `proto:"1"` // nil for a sequence, a map or an optional
}

// A TensorType is an element type and a shape.
type TensorType struct {
	DataType DataType `proto:"1"`
	Shape    *Shape   `proto:"2"` // nil if even the rank is unknown
}

// A Shape has a Dim for each axis.
type Shape struct {
	Dims []Dim `proto:"1"`
}

// A Dim is a size, or the name of a free one, or neither.
type Dim struct {
	Size   *int64 `proto:"1"`
	Symbol string `proto:"2"`
}

// A Tensor is an array. Its elements are in Raw, or in the list for their type, or in another file.
type Tensor struct {
	Dims     []int64   `proto:"1"`
	DataType DataType  `proto:"2"`
	Floats   []float32 `proto:"4"`
	Int32s   []int64   `proto:"5"` // also bools, narrower integers, and the bits of half floats
	Strings  []string  `proto:"6"`
	Int64s   []int64   `proto:"7"`
	Name     string    `proto:"8"`
	Raw      []byte    `proto:"9"` // little-endian
	Doubles  []float64 `proto:"10"`
	Uint64s  []int64   `proto:"11"` // also uint32s
	External []Entry   `proto:"13"` // "location", and perhaps "offset" and "length"
	Location int64     `proto:"14"` // LocationExternal, or 0
	Metadata []Entry   `proto:"16"`
}

// LocationExternal marks a Tensor whose elements are in another file.
const LocationExternal = 1
