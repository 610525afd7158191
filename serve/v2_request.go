package serve

// The errors of the functions that decode calls name what was found, to follow the word "found" in its message.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A v2Request is what the JSON of an inference request says, apart from the data of its one input.
// Its byte slices may point into the request's body.
type v2Request struct {
	id              []byte            // as JSON, to be echoed in the reply
	outputs         []requestedOutput // none means all
	binaryByDefault bool              // the parameter binary_data_output

	inputs         int // how many there were; the fields below describe the first
	name, datatype []byte
	shape          []int
	hasData        bool // the JSON holds the data
	binarySize     int  // the bytes of data after the JSON, or -1 if the request does not say
}

// A requestedOutput is an element of a request's "outputs".
type requestedOutput struct {
	*v2Output
	hasBinaryData bool // it has the parameter binary_data
	binaryData    bool // that parameter's value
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
	text, raw, err := splitBody(x.body, r.Header)
	if err != nil {
		return err
	}

	err = x.readV2Request(text)
	if err == nil {
		err = x.loadInput(v, raw)
	}
	if err != nil {
		return fmt.Errorf("expected one input %q, FP32 of shape [N]%s or BYTES with N image files; found %w",
			inputName, tensorjson.Brackets(v.inputShape), err)
	}
	return nil
}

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

// readV2Request parses a request's JSON into x.v2, and any data in it into x.images or x.files.
func (x *exchange) readV2Request(text []byte) error {
	x.v2 = v2Request{outputs: x.v2.outputs[:0], shape: x.v2.shape[:0], binarySize: -1}
	x.parser.Reset(text)
	if err := x.parser.Object(x.readRequestMember); err != nil {
		return err
	}
	return x.parser.End()
}

// readRequestMember reads the value of one key of the request's object.
func (x *exchange) readRequestMember(key []byte) (err error) {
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
		return p.List(func() error {
			req.inputs++
			if req.inputs > 1 {
				return errors.New("several inputs")
			}
			return p.Object(x.readInputMember)
		})
	case "outputs":
		if p.AtNull() {
			return p.Skip()
		}
		return p.List(x.readOutput)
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

// readInputMember reads the value of one key of the input's object.
func (x *exchange) readInputMember(key []byte) (err error) {
	p, req := &x.parser, &x.v2
	switch string(key) {
	case "name":
		req.name, err = p.String()
	case "datatype":
		req.datatype, err = p.String()
	case "parameters":
		err = readParameter(p, "binary_data_size", func() (err error) {
			req.binarySize, err = p.Count()
			return err
		})
	case "shape":
		err = x.readShape()
	case "data":
		err = x.readData()
	default:
		err = p.Skip()
	}
	return err
}

func (x *exchange) readShape() error {
	p, req := &x.parser, &x.v2
	req.shape = req.shape[:0]
	return p.List(func() error {
		if len(req.shape) == tensorjson.MaxDimensions {
			return fmt.Errorf("more than %d dimensions", tensorjson.MaxDimensions)
		}
		size, err := p.Count()
		req.shape = append(req.shape, size)
		return err
	})
}

// readData reads the input's "data": numbers into x.images, or image files in base64 into x.files.
// The first element decides which, since the datatype may come later in the object.
func (x *exchange) readData() error {
	p, req := &x.parser, &x.v2
	if req.hasData {
		return errors.New("a duplicate of data")
	}
	req.hasData = true

	if p.PeekWithin() != '"' {
		return p.Array(&x.images, maxNumbers)
	}
	return p.List(func() error {
		if p.Peek() == '[' { // the shape is [N, 1]
			return p.List(x.readBase64File)
		}
		return x.readBase64File()
	})
}

func (x *exchange) readBase64File() error {
	if len(x.files) == maxFiles {
		return errTooManyFiles
	}
	var content []byte
	if err := x.parser.Decode(&content); err != nil {
		return err
	}
	x.files = append(x.files, file{content: content})
	return nil
}

// readOutput reads one element of the request's "outputs".
func (x *exchange) readOutput() error {
	p, req := &x.parser, &x.v2
	var name []byte
	var output requestedOutput
	err := p.Object(func(key []byte) (err error) {
		switch string(key) {
		case "name":
			name, err = p.String()
			return err
		case "parameters":
			return readParameter(p, "binary_data", func() (err error) {
				output.hasBinaryData = true
				output.binaryData, err = p.Bool()
				return err
			})
		}
		return p.Skip()
	})
	if err != nil {
		return err
	}

	i := slices.IndexFunc(v2Outputs[:], func(o v2Output) bool { return o.name == string(name) })
	repeated := slices.ContainsFunc(req.outputs, func(o requestedOutput) bool { return o.name == string(name) })
	if i < 0 || repeated {
		const format = "a request for the output %.40q: there are scores, result, probabilities and labels, once each"
		return fmt.Errorf(format, name)
	}
	output.v2Output = &v2Outputs[i]
	req.outputs = append(req.outputs, output)
	return nil
}

// loadInput checks the input that the JSON described, and loads its data from raw if the JSON did not hold it.
func (x *exchange) loadInput(v *version, raw []byte) error {
	req := &x.v2
	hasBinary := req.binarySize >= 0
	binarySize := max(req.binarySize, 0)
	switch {
	case req.inputs == 0:
		return errors.New("no inputs")
	case string(req.name) != inputName:
		return fmt.Errorf("the name %.40q", req.name)
	case req.hasData == hasBinary:
		return errors.New("both data and binary_data_size, or neither")
	case binarySize != len(raw):
		return fmt.Errorf("a binary_data_size of %d, and %d bytes after the JSON", binarySize, len(raw))
	}

	if string(req.datatype) == "BYTES" {
		return x.loadFiles(raw)
	}
	return x.loadNumbers(v, raw)
}

// floatSizes gives the bytes in an element of each numeric datatype that an input may have.
var floatSizes = map[string]int{"FP16": 2, "FP32": 4, "FP64": 8}

// loadNumbers is the part of loadInput for any datatype but BYTES.
func (x *exchange) loadNumbers(v *version, raw []byte) error {
	req := &x.v2
	if len(req.shape) == 0 || req.shape[0] == 0 || !slices.Equal(req.shape[1:], v.inputShape) {
		return fmt.Errorf("shape %s", tensorjson.Brackets(req.shape))
	}
	if req.shape[0] > v.maxRequestRows() {
		return tensorjson.ErrTooMany
	}
	elementSize, known := floatSizes[string(req.datatype)]
	if !known || len(x.files) > 0 {
		return fmt.Errorf("the datatype %.20q", req.datatype)
	}
	count := req.shape[0] * v.rowSize

	if req.hasData {
		// The data may be one flat list, or nested as the shape says.
		dataShape := x.images.Shape
		if len(x.images.Values) != count || len(dataShape) > 1 && !slices.Equal(dataShape, req.shape) {
			return fmt.Errorf("data of shape %s for shape %s", tensorjson.Brackets(dataShape), tensorjson.Brackets(req.shape))
		}
		return nil
	}

	if len(raw) != count*elementSize {
		return fmt.Errorf("%d bytes for shape %s", len(raw), tensorjson.Brackets(req.shape))
	}
	x.images.Values = resize(x.images.Values, count)
	decodeFloats(x.images.Values, raw, elementSize)
	if !scores.Finite(x.images.Values) {
		return errors.New("a number that is not finite")
	}
	return nil
}

// decodeFloats fills dst, which must not be empty, from little-endian floats of 2, 4 or 8 bytes each.
func decodeFloats(dst []float32, raw []byte, elementSize int) {
	switch elementSize {
	case 2:
		for i := range dst {
			dst[i] = tensor.Float16(binary.LittleEndian.Uint16(raw[2*i:])).Float32()
		}
	case 4:
		// The bytes are already right, on a little-endian machine.
		dstBytes := unsafe.Slice((*byte)(unsafe.Pointer(&dst[0])), 4*len(dst))
		copy(dstBytes, raw)
	case 8:
		for i := range dst {
			dst[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(raw[8*i:])))
		}
	}
}

// loadFiles is the part of loadInput for the datatype BYTES. In raw, each file follows its length of 4 bytes.
func (x *exchange) loadFiles(raw []byte) error {
	for len(raw) > 0 {
		if len(x.files) == maxFiles {
			return errTooManyFiles
		}
		if len(raw) < 4 || int(binary.LittleEndian.Uint32(raw)) > len(raw)-4 {
			return errors.New("an element that is longer than the bytes that are left")
		}
		end := 4 + int(binary.LittleEndian.Uint32(raw))
		x.files = append(x.files, file{content: raw[4:end]})
		raw = raw[end:]
	}

	n, shape := len(x.files), x.v2.shape
	matches := slices.Equal(shape, []int{n}) || slices.Equal(shape, []int{n, 1})
	if n == 0 || !matches {
		return fmt.Errorf("%d files for shape %s", n, tensorjson.Brackets(shape))
	}
	return nil
}
