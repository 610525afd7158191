package serve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A v2Input is an element of a request's "inputs".
type v2Input struct {
	name, datatype []byte
	shape          []int
	binarySize     int // the bytes of its data after the JSON, or -1 if the request does not say

	hasData bool              // the JSON holds its data
	skipped bool              // that came before the name, which decides its type, so it is yet to be read
	data    tensorjson.Parser // at the data, if it was skipped
}

// readInput reads one element of the request's "inputs" into its place in x.inputs, or into x.files.
func (x *exchange) readInput(v *version) error {
	req, in := &x.v2, &x.v2.input
	*in = v2Input{shape: in.shape[:0], binarySize: -1}
	if err := x.parser.Object(func(key []byte) error { return x.readInputMember(v, key) }); err != nil {
		return err
	}

	i := v.inputIndex(in.name)
	switch {
	case i < 0:
		return fmt.Errorf("the name %.40q", in.name)
	case req.given[i]:
		return fmt.Errorf("a duplicate of the input %.40q", in.name)
	}
	req.given[i] = true
	req.byOwnName = string(in.name) != imagesName
	return v.blame(i, x.loadInput(v, i))
}

// blame adds the name of an input to an error, if there is one, and the model has other inputs.
func (s *signature) blame(input int, err error) error {
	if err == nil || len(s.inputs) == 1 {
		return err
	}
	return fmt.Errorf("in %q: %w", s.inputs[input].Name, err)
}

// readInputMember reads the value of one key of an input's object.
func (x *exchange) readInputMember(v *version, key []byte) (err error) {
	p, in := &x.parser, &x.v2.input
	switch string(key) {
	case "name":
		if in.name != nil {
			return errors.New("a duplicate of name")
		}
		in.name, err = p.String()
	case "datatype":
		in.datatype, err = p.String()
	case "parameters":
		err = readParameter(p, "binary_data_size", func() (err error) {
			in.binarySize, err = p.Count()
			return err
		})
	case "shape":
		err = x.readShape()
	case "data":
		err = x.readOrSkipData(v)
	default:
		err = p.Skip()
	}
	return err
}

func (x *exchange) readShape() error {
	p, in := &x.parser, &x.v2.input
	in.shape = in.shape[:0]
	return p.List(func() error {
		if len(in.shape) == tensorjson.MaxDimensions {
			return fmt.Errorf("more than %d dimensions", tensorjson.MaxDimensions)
		}
		size, err := p.Count()
		in.shape = append(in.shape, size)
		return err
	})
}

// readOrSkipData reads an input's "data" if it is known by now which input that is, and otherwise notes where it lies.
func (x *exchange) readOrSkipData(v *version) error {
	in := &x.v2.input
	if in.hasData {
		return errors.New("a duplicate of data")
	}
	in.hasData = true

	i := 0
	if len(v.inputs) != 1 {
		i = v.inputIndex(in.name)
	}
	if i >= 0 {
		return v.blame(i, x.readData(&x.parser, v, i))
	}
	in.skipped = true
	in.data = x.parser
	return x.parser.Skip()
}

// readData reads an input's "data": numbers into x.inputs, or image files in base64 into x.files.
// The first element decides which, since the datatype may come later in the object.
func (x *exchange) readData(p *tensorjson.Parser, v *version, input int) error {
	if v.imageShape == nil || p.PeekWithin() != '"' {
		return p.Array(&x.inputs[input], v.inputs[input].dtype, maxNumbers-x.v2.numbers)
	}
	readFile := func() error { return x.readBase64File(p) }
	return p.List(func() error {
		if p.Peek() == '[' { // the shape is [N, 1]
			return p.List(readFile)
		}
		return readFile()
	})
}

// loadInput checks the input that has just been described, and loads any of its data that has not been read.
func (x *exchange) loadInput(v *version, input int) error {
	req, in := &x.v2, &x.v2.input
	switch {
	case in.hasData == (in.binarySize >= 0):
		return errors.New("both data and binary_data_size, or neither")
	case in.binarySize > len(req.raw):
		return fmt.Errorf("a binary_data_size of %d, with %d bytes left after the JSON", in.binarySize, len(req.raw))
	}
	raw := req.raw[:max(in.binarySize, 0)]
	req.raw = req.raw[len(raw):]

	if v.imageShape != nil && string(in.datatype) == "BYTES" {
		return x.loadFiles(v, raw)
	}
	if in.skipped {
		if err := x.readData(&in.data, v, input); err != nil {
			return err
		}
	}
	return x.loadNumbers(v, input, raw)
}

// loadNumbers is the part of loadInput for anything but image files.
func (x *exchange) loadNumbers(v *version, input int, raw []byte) error {
	in, p, a := &x.v2.input, &v.inputs[input], &x.inputs[input]
	if !p.takes(in.shape) || v.batched && in.shape[0] == 0 {
		return fmt.Errorf("shape %s", tensorjson.Brackets(in.shape))
	}
	if exceeds(in.shape, maxNumbers-x.v2.numbers) {
		return tensorjson.ErrTooMany
	}
	sent := p.sentType(in.datatype)
	if sent == 0 || len(x.files) > 0 {
		return fmt.Errorf("the datatype %.20q", in.datatype)
	}
	count := graph.Size(in.shape)
	x.v2.numbers += count

	if in.hasData {
		// The data may be one flat list, or nested as the shape says.
		if a.Len() != count || len(a.Shape) > 1 && !slices.Equal(a.Shape, in.shape) {
			return fmt.Errorf("data of shape %s for shape %s",
				tensorjson.Brackets(a.Shape), tensorjson.Brackets(in.shape))
		}
		a.Shape = append(a.Shape[:0], in.shape...)
		return nil
	}

	if len(raw) != count*sent.Size() {
		return fmt.Errorf("%d bytes for shape %s", len(raw), tensorjson.Brackets(in.shape))
	}
	a.Shape = append(a.Shape, in.shape...)
	decodeBinary(a, raw, sent)
	switch {
	case v.classes > 0 && !scores.Finite(a.Floats()):
		return errors.New("a number that is not finite")
	case sent == tensor.Bool && count > 0 && slices.Max(raw) > 1:
		return errors.New("a BOOL that is neither 0 nor 1")
	}
	return nil
}

// exceeds reports whether a shape has over limit elements. A size of 0 counts as 1, so that it hides no huge size.
func exceeds(shape []int, limit int) bool {
	for _, size := range shape {
		limit /= max(size, 1)
	}
	return limit == 0
}

// sentType returns the type that a request names for an input, or 0 if the input cannot take it.
// One of float32s also takes float16s and float64s.
func (p *port) sentType(datatype []byte) tensor.DType {
	switch {
	case string(datatype) == p.Datatype:
		return p.dtype
	case p.dtype == tensor.F32 && string(datatype) == "FP16":
		return tensor.F16
	case p.dtype == tensor.F32 && string(datatype) == "FP64":
		return tensor.F64
	}
	return 0
}

// decodeBinary fills an empty array from little-endian elements of a type that sentType returned.
func decodeBinary(a *tensorjson.Array, raw []byte, sent tensor.DType) {
	if sent == a.DType {
		a.Data = append(a.Data, raw...)
		return
	}
	floats := a.Extend(len(raw) / sent.Size())
	for i := range floats {
		if sent == tensor.F16 {
			floats[i] = tensor.Float16(binary.LittleEndian.Uint16(raw[2*i:])).Float32()
		} else {
			floats[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(raw[8*i:])))
		}
	}
}

// loadFiles is the part of loadInput for image files. In raw, each file follows its length of 4 bytes.
func (x *exchange) loadFiles(v *version, raw []byte) error {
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

	n, shape := len(x.files), x.v2.input.shape
	matches := slices.Equal(shape, []int{n}) || slices.Equal(shape, []int{n, 1})
	if n == 0 || !matches {
		return fmt.Errorf("%d files for shape %s", n, tensorjson.Brackets(shape))
	}
	return x.shapeFiles(v)
}
