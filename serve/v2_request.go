package serve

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

// v2 is the dialect of the Open Inference Protocol, with its extension for binary tensors.
type v2 struct{}

const (
	inputName    = "images"
	lengthHeader = "Inference-Header-Content-Length"
)

// A v2Request is what the JSON of a request says, beside the numbers of its one input.
type v2Request struct {
	id        []byte // as JSON
	allBinary bool
	outputs   []v2Output

	inputs         int
	name, datatype []byte
	shape          []int
	hasData        bool
	binarySize     int // or -1
}

type v2Output struct {
	kind             int // an index of v2Outputs
	binary, explicit bool
}

func (v2) decode(x *exchange, v *version, r *http.Request) error {
	if err := checkVersion(r, x.name, v.number); err != nil {
		return err
	}
	text, raw := x.body, x.body[len(x.body):]
	if header := r.Header[lengthHeader]; header != nil {
		length, err := strconv.Atoi(header[0])
		if err != nil || length < 0 || length > len(x.body) {
			return fmt.Errorf("%s is %.20q, and the body has %d bytes", lengthHeader, header[0], len(x.body))
		}
		text, raw = x.body[:length], x.body[length:]
	}
	q := &x.v2
	*q = v2Request{outputs: q.outputs[:0], shape: q.shape[:0], binarySize: -1}
	x.parser.Reset(text)
	err := x.readV2()
	if err == nil {
		err = x.takeInput(v, raw)
	}
	if err != nil {
		return fmt.Errorf("expected one input %q, FP32 of shape [N]%s or BYTES with N image files; found %w", inputName, tensorjson.Brackets(v.input), err)
	}
	return nil
}

func (x *exchange) readV2() error {
	p, q := &x.parser, &x.v2
	err := p.Object(func(key []byte) (err error) {
		switch string(key) {
		case "id":
			q.id, err = p.Raw()
			return err
		case "parameters":
			return x.parameter("binary_data_output", func() error { return x.flag(&q.allBinary) })
		case "inputs":
			return p.List(func() error {
				if q.inputs++; q.inputs > 1 {
					return errors.New("several inputs")
				}
				return p.Object(x.readInput)
			})
		case "outputs":
			if p.Peek() != 'n' {
				return p.List(x.readOutput)
			}
		}
		return p.Skip()
	})
	if err != nil {
		return err
	}
	return p.End()
}

// parameter reads an object of parameters, or null, in which only one matters.
func (x *exchange) parameter(name string, read func() error) error {
	if x.parser.Peek() == 'n' {
		return x.parser.Skip()
	}
	return x.parser.Object(func(key []byte) error {
		if string(key) == name {
			return read()
		}
		return x.parser.Skip()
	})
}

func (x *exchange) flag(value *bool) error {
	raw, err := x.parser.Raw()
	if *value = string(raw) == "true"; err == nil && !*value && string(raw) != "false" {
		return fmt.Errorf("%.40s, which is neither true nor false", raw)
	}
	return err
}

func (x *exchange) readInput(key []byte) (err error) {
	p, q := &x.parser, &x.v2
	switch string(key) {
	case "name":
		q.name, err = p.String()
	case "datatype":
		q.datatype, err = p.String()
	case "parameters":
		err = x.parameter("binary_data_size", func() (err error) { q.binarySize, err = p.Count(); return err })
	case "shape":
		q.shape = q.shape[:0]
		err = p.List(func() error {
			size, err := p.Count()
			if q.shape = append(q.shape, size); len(q.shape) > 8 {
				return errors.New("more than 8 dimensions")
			}
			return err
		})
	case "data":
		if q.hasData {
			return errors.New("a duplicate of data")
		}
		q.hasData, err = true, x.readData()
	default:
		err = p.Skip()
	}
	return err
}

// readData tells numbers from files in base64 by looking, since the datatype may come later.
func (x *exchange) readData() error {
	p := &x.parser
	if p.PeekWithin() != '"' {
		return p.Array(&x.images, maxNumbers)
	}
	one := func() error {
		var f file
		err := p.Decode(&f.content)
		if x.files = append(x.files, f); len(x.files) > mostFiles {
			return errManyFiles
		}
		return err
	}
	return p.List(func() error {
		if p.Peek() == '[' {
			return p.List(one)
		}
		return one()
	})
}

func (x *exchange) readOutput() error {
	p, q := &x.parser, &x.v2
	q.outputs = append(q.outputs, v2Output{kind: -1})
	out := &q.outputs[len(q.outputs)-1]
	var name []byte
	err := p.Object(func(key []byte) (err error) {
		switch string(key) {
		case "name":
			name, err = p.String()
			return err
		case "parameters":
			return x.parameter("binary_data", func() error { out.explicit = true; return x.flag(&out.binary) })
		}
		return p.Skip()
	})
	out.kind = slices.IndexFunc(v2Outputs[:], func(o v2Tensor) bool { return o.Name == string(name) })
	if err == nil && (out.kind < 0 || slices.ContainsFunc(q.outputs[:len(q.outputs)-1], func(o v2Output) bool { return o.kind == out.kind })) {
		return fmt.Errorf("a request for the output %.40q: there are scores, result, probabilities and labels, once each", name)
	}
	return err
}

func (x *exchange) takeInput(v *version, raw []byte) error {
	q := &x.v2
	switch {
	case q.inputs == 0:
		return errors.New("no inputs")
	case string(q.name) != inputName:
		return fmt.Errorf("the name %.40q", q.name)
	case q.hasData == (q.binarySize >= 0):
		return errors.New("both data and binary_data_size, or neither")
	case max(q.binarySize, 0) != len(raw):
		return fmt.Errorf("a binary_data_size of %d, and %d bytes after the JSON", max(q.binarySize, 0), len(raw))
	case string(q.datatype) == "BYTES":
		return x.takeFiles(raw)
	case len(q.shape) == 0 || q.shape[0] == 0 || !slices.Equal(q.shape[1:], v.input):
		return fmt.Errorf("shape %s", tensorjson.Brackets(q.shape))
	case q.shape[0] > max(1, maxNumbers/v.rowSize):
		return tensorjson.ErrTooMany
	}
	size, known := floatSizes[string(q.datatype)]
	switch count := q.shape[0] * v.rowSize; {
	case !known || len(x.files) > 0:
		return fmt.Errorf("the datatype %.20q", q.datatype)
	case q.hasData && (len(x.images.Values) != count || len(x.images.Shape) > 1 && !slices.Equal(x.images.Shape, q.shape)):
		return fmt.Errorf("data of shape %s for shape %s", tensorjson.Brackets(x.images.Shape), tensorjson.Brackets(q.shape))
	case q.hasData:
		return nil
	case len(raw) != count*size:
		return fmt.Errorf("%d bytes for shape %s", len(raw), tensorjson.Brackets(q.shape))
	default:
		x.images.Values = slices.Grow(x.images.Values[:0], count)[:count]
	}
	if widen(x.images.Values, raw, size); !scores.Finite(x.images.Values) {
		return errors.New("a number that is not finite")
	}
	return nil
}

var floatSizes = map[string]int{"FP16": 2, "FP32": 4, "FP64": 8}

func widen(dst []float32, raw []byte, size int) {
	switch le := binary.LittleEndian; size {
	case 4:
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&dst[0])), 4*len(dst)), raw)
	case 2:
		for i := range dst {
			dst[i] = tensor.Float16(le.Uint16(raw[2*i:])).Float32()
		}
	default:
		for i := range dst {
			dst[i] = float32(math.Float64frombits(le.Uint64(raw[8*i:])))
		}
	}
}

// takeFiles splits raw, in which each file follows its length.
func (x *exchange) takeFiles(raw []byte) error {
	for len(raw) > 0 {
		if len(x.files) == mostFiles {
			return errManyFiles
		} else if len(raw) < 4 || int(binary.LittleEndian.Uint32(raw)) > len(raw)-4 {
			return errors.New("an element that is longer than the bytes that are left")
		}
		end := 4 + int(binary.LittleEndian.Uint32(raw))
		x.files, raw = append(x.files, file{content: raw[4:end]}), raw[end:]
	}
	if n := len(x.files); n == 0 || !slices.Equal(x.v2.shape, []int{n}) && !slices.Equal(x.v2.shape, []int{n, 1}) {
		return fmt.Errorf("%d files for shape %s", n, tensorjson.Brackets(x.v2.shape))
	}
	return nil
}
