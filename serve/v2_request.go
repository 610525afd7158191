package serve

// The errors of the functions that readV2 calls name what was found, to follow the word "found" in its message.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

// A v2Request is what the JSON of an inference request says, apart from the data of its inputs.
// Its byte slices may point into the request's body.
type v2Request struct {
	id              []byte            // as JSON, to be echoed in the reply
	outputs         []requestedOutput // in the order of the reply
	binaryByDefault bool              // the parameter binary_data_output

	given     []bool  // for each of the model's inputs, whether the request has it
	byOwnName bool    // an input came under the model's own name for it, and not as "images"
	numbers   int     // in the inputs so far
	raw       []byte  // the binary data that no input has taken yet
	input     v2Input // the one that is being read
}

// A requestedOutput is an element of a request's "outputs".
type requestedOutput struct {
	name           []byte
	*port               // nil until the whole request has been read
	hasBinaryData  bool // it has the parameter binary_data
	binaryData     bool // that parameter's value
	classification int  // how many of each row's largest elements to give in its place, or 0
}

// reset readies req for a request to a model with so many inputs, and keeps its memory.
func (req *v2Request) reset(inputs int) {
	clear(req.outputs)
	*req = v2Request{outputs: req.outputs[:0], given: resize(req.given, inputs), input: v2Input{shape: req.input.shape}}
	clear(req.given)
}

// wantsBinary reports whether an output is to follow the reply's JSON as raw bytes.
func (req *v2Request) wantsBinary(output requestedOutput) bool {
	if output.hasBinaryData {
		return output.binaryData
	}
	return req.binaryByDefault
}

func (v2) decode(x *exchange, v *version, r *http.Request) error {
	if err := checkVersion(r, x.modelName, v.number); err != nil {
		return err
	}
	return x.readV2(v, r.Header)
}

// readV2 parses a request into x.v2, x.inputs, x.files and x.wanted.
func (x *exchange) readV2(v *version, header http.Header) error {
	text, raw, err := splitBody(x.body, header)
	if err != nil {
		return err
	}
	x.v2.reset(len(v.inputs))
	x.v2.raw = raw
	x.parser.Reset(text)
	switch err := x.readRequest(v); {
	case err == nil:
		return x.chooseOutputs(v)
	case errors.Is(err, errOutput):
		return fmt.Errorf("found %w", err)
	case v.imageShape == nil: // its inputs may be many, so the cause comes first
		return fmt.Errorf("found %w; expected %s", err, v.inputsText())
	default:
		return fmt.Errorf("expected %s; found %w", v.inputsText(), err)
	}
}

// errOutput begins an error that is not about the inputs.
var errOutput = errors.New("a request for the output")

// splitBody returns the JSON of a body, and the binary data after it.
func splitBody(body []byte, header http.Header) (text, raw []byte, err error) {
	values := header[lengthHeader]
	if values == nil {
		return body, nil, nil
	}
	length, err := strconv.Atoi(values[0])
	if err != nil || length < 0 || length > len(body) {
		return nil, nil, fmt.Errorf("%s is %.20q, and the body has %d bytes", lengthHeader, values[0], len(body))
	}
	return body[:length], body[length:], nil
}

// readRequest reads the request's object, and checks that its inputs are complete.
func (x *exchange) readRequest(v *version) error {
	p, req := &x.parser, &x.v2
	if err := p.Object(func(key []byte) error { return x.readRequestMember(v, key) }); err != nil {
		return err
	}
	if err := p.End(); err != nil {
		return err
	}

	if i := slices.Index(req.given, false); i >= 0 {
		if v.imageShape == nil && !slices.Contains(req.given, true) {
			return errors.New(`no input in the form {"inputs":[{"name":…,"datatype":…,"shape":[…],"data":[…]}]}`)
		}
		return fmt.Errorf("no input %q", v.inputs[i].Name)
	}
	if len(req.raw) > 0 {
		return fmt.Errorf("%d bytes after the JSON that belong to no input", len(req.raw))
	}
	for i := 1; v.batched && i < len(x.inputs); i++ {
		if rows, first := x.inputs[i].Shape[0], x.inputs[0].Shape[0]; rows != first {
			return fmt.Errorf("%d rows of %q, and %d of %q", first, v.inputs[0].Name, rows, v.inputs[i].Name)
		}
	}
	return nil
}

// readRequestMember reads the value of one key of the request's object.
func (x *exchange) readRequestMember(v *version, key []byte) (err error) {
	p, req := &x.parser, &x.v2
	switch string(key) {
	case "id":
		req.id, err = p.Raw()
		return err
	case "parameters":
		return readParameter(p, "binary_data_output", func() (err error) {
			req.binaryByDefault, err = p.Bool()
			return err
		})
	case "inputs":
		return p.List(func() error { return x.readInput(v) })
	case "outputs":
		if p.AtNull() {
			return p.Skip()
		}
		return p.List(func() error { return x.readOutput(v) })
	}
	return p.Skip()
}

// readParameter reads an object of parameters, or null. It calls read for the named one's value, and skips the others.
func readParameter(p *tensorjson.Parser, name string, read func() error) error {
	if p.AtNull() {
		return p.Skip()
	}
	return p.Object(func(key []byte) error {
		if string(key) == name {
			return read()
		}
		return p.Skip()
	})
}

// readOutput reads one element of the request's "outputs".
func (x *exchange) readOutput(v *version) error {
	p, req := &x.parser, &x.v2
	var output requestedOutput
	err := p.Object(func(key []byte) (err error) {
		switch string(key) {
		case "name":
			output.name, err = p.String()
			return err
		case "parameters":
			return output.readParameters(p)
		}
		return p.Skip()
	})
	if err != nil {
		return err
	}

	known := findPort(v.outputs, output.name) != nil || findPort(v.ownOutputs, output.name) != nil
	sameName := func(o requestedOutput) bool { return bytes.Equal(o.name, output.name) }
	if !known || slices.ContainsFunc(req.outputs, sameName) {
		return fmt.Errorf("%w %.40q: there are %s, once each", errOutput, output.name, v.outputsText())
	}
	req.outputs = append(req.outputs, output)
	return nil
}

func (o *requestedOutput) readParameters(p *tensorjson.Parser) error {
	if p.AtNull() {
		return p.Skip()
	}
	return p.Object(func(key []byte) (err error) {
		switch {
		case string(key) == "binary_data":
			o.hasBinaryData = true
			o.binaryData, err = p.Bool()
		case string(key) == "classification" && !p.AtNull():
			o.classification, err = p.Count()
		default:
			err = p.Skip()
		}
		return err
	})
}

// chooseOutputs finds the port of each output that was requested, or else requests them all. A classifier has two sets
// of names, and the name of the input decides which set is the default, and which wins if both have a name.
func (x *exchange) chooseOutputs(v *version) error {
	req := &x.v2
	first, second := v.outputs, v.ownOutputs
	if req.byOwnName {
		first, second = second, first
	}
	for i := range req.outputs {
		output := &req.outputs[i]
		output.port = cmp.Or(findPort(first, output.name), findPort(second, output.name))
	}
	if len(req.outputs) == 0 {
		for i := range first {
			req.outputs = append(req.outputs, requestedOutput{port: &first[i]})
		}
	}
	for _, output := range req.outputs {
		if err := x.checkClassification(v, output); err != nil {
			return err
		}
		x.wanted[output.source] = true
	}
	return nil
}
