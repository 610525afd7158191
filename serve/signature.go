package serve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A signature is what a model takes and gives, as its clients see it.
type signature struct {
	own             nn.Signature
	inputs, outputs []port // a classifier's have the names that all classifiers share
	ownOutputs      []port // under the model's own names
	batched         bool   // requests are cut and joined along their first axis

	imageShape []int // to which files are preprocessed; nil if the model takes no images
	imageSize  int   // the numbers in that shape
	classes    int   // 0 unless the model is a classifier
}

// A port is an input or an output. Its JSON is that of the Open Inference Protocol.
type port struct {
	Name     string `json:"name"`
	Datatype string `json:"datatype"`
	Shape    []int  `json:"shape"` // a size of -1 is free

	dtype     tensor.DType // none for BYTES
	jsonName  string       // Name as a JSON string
	shapeText string       // Shape, for messages

	// These concern an output.
	source       int        // which of the model's own it is made from
	json, binary rowEncoder // if set, they make one element from each row of that
}

// imagesName is a name for the input of any model that takes images.
const imagesName = "images"

// datatypes holds the protocol's name for each type.
var datatypes = map[tensor.DType]string{
	tensor.Bool: "BOOL",
	tensor.I8:   "INT8", tensor.I16: "INT16", tensor.I32: "INT32", tensor.I64: "INT64",
	tensor.U8: "UINT8", tensor.U16: "UINT16", tensor.U32: "UINT32", tensor.U64: "UINT64",
	tensor.F16: "FP16", tensor.BF16: "BF16", tensor.F32: "FP32", tensor.F64: "FP64",
}

func signatureOf(m *models.Model) signature {
	own := m.Net.Signature()
	s := signature{own: own, batched: own.Batched && len(own.Inputs) > 0}
	for _, p := range own.Inputs {
		s.inputs = append(s.inputs, newPort(p))
	}
	for i, p := range own.Outputs {
		output := newPort(p)
		output.source = i
		s.ownOutputs = append(s.ownOutputs, output)
	}
	s.outputs = s.ownOutputs

	if m.TakesImages() {
		s.imageShape = m.Preprocess.Shape()
		s.imageSize = graph.Size(s.imageShape)
	}
	if m.Kind == models.Classifier {
		s.addClasses(m.Net.Output()[0])
	}
	return s
}

// addClasses gives a signature the ports of a classifier. It takes any number of images, even if its graph takes one.
func (s *signature) addClasses(classes int) {
	row := s.imageShape
	if s.own.Batched {
		row = s.own.Inputs[0].Shape[1:] // whose height and width may be free
	}
	s.batched = true
	s.classes = classes

	const free = graph.Unknown
	shape := append([]int{free}, row...)
	s.inputs = []port{newPort(nn.Port{Name: imagesName, DType: tensor.F32, Shape: shape})}
	best := func(name, datatype string, json, binary rowEncoder) port {
		p := newPort(nn.Port{Name: name, Shape: []int{free}})
		p.Datatype, p.json, p.binary = datatype, json, binary
		return p
	}
	s.outputs = []port{
		newPort(nn.Port{Name: "scores", DType: tensor.F32, Shape: []int{free, classes}}),
		best("result", "INT64", appendClass, appendBinaryClass),
		best("probabilities", "FP32", appendProbability, appendBinaryProbability),
		best("labels", "BYTES", appendLabel, appendBinaryLabel),
	}
}

func newPort(p nn.Port) port {
	return port{
		Name:      p.Name,
		Datatype:  datatypes[p.DType],
		Shape:     append([]int{}, p.Shape...), // never null in JSON
		dtype:     p.DType,
		jsonName:  jsonString(p.Name),
		shapeText: shapeText(p),
	}
}

// shapeText formats a port's shape as [batch][3][224][224]. A free size with no name is N if it is first, and else ?.
func shapeText(p nn.Port) string {
	var sizes []string
	for axis, size := range p.Shape {
		switch {
		case size != graph.Unknown:
			sizes = append(sizes, fmt.Sprint(size))
		case axis < len(p.Symbols) && p.Symbols[axis] != "":
			sizes = append(sizes, p.Symbols[axis])
		case axis == 0:
			sizes = append(sizes, "N")
		default:
			sizes = append(sizes, "?")
		}
	}
	return "[" + strings.Join(sizes, "][") + "]"
}

// takes reports whether a shape has the port's rank and its fixed sizes.
func (p *port) takes(shape []int) bool {
	return slices.EqualFunc(p.Shape, shape, func(want, size int) bool { return want == graph.Unknown || want == size })
}

// findPort returns the port with a name, or nil.
func findPort(ports []port, name []byte) *port {
	for i := range ports {
		if ports[i].Name == string(name) {
			return &ports[i]
		}
	}
	return nil
}

// inputIndex returns the place of the input with a name, or -1.
func (s *signature) inputIndex(name []byte) int {
	if s.imageShape != nil && string(name) == imagesName {
		return 0
	}
	for i := range s.own.Inputs {
		if s.own.Inputs[i].Name == string(name) {
			return i
		}
	}
	return -1
}

// inputsText describes the inputs, to follow the word "expected".
func (s *signature) inputsText() string {
	var inputs []string
	for _, p := range s.inputs {
		inputs = append(inputs, fmt.Sprintf("%q, %s of shape %s", p.Name, p.Datatype, p.shapeText))
	}
	if s.imageShape != nil {
		return "one input " + inputs[0] + " or BYTES with N image files"
	}
	return "the inputs " + strings.Join(inputs, " and ")
}

// outputsText lists the names of the outputs.
func (s *signature) outputsText() string {
	var names []string
	for _, p := range slices.Concat(s.outputs, s.ownOutputs) {
		if !slices.Contains(names, p.Name) {
			names = append(names, p.Name)
		}
	}
	return strings.Join(names, ", ")
}

// fitsPlan reports whether a job is of a classifier's usual images, for which each worker has a plan ready.
func (s *signature) fitsPlan(j *job) bool {
	return s.classes > 0 && slices.Equal(j.inputs[0].Shape[1:], s.imageShape)
}
