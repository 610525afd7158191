package serve

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

func (v2) encode(x *exchange, v *version, header http.Header) {
	req := &x.v2
	b := append(x.reply, `{"model_name":`...)
	b = strconv.AppendQuote(b, x.modelName)
	b = append(b, `,"model_version":"`...)
	b = appendInt(b, v.number)
	b = append(b, '"')
	if req.id != nil {
		b = append(b, `,"id":`...)
		b = append(b, req.id...)
	}

	// The binary tensors collect in the memory of the request's body, which is free once the id has been copied.
	raw, hasBinary := x.body[:0], false
	b = append(b, `,"outputs":[`...)
	for i, output := range req.outputs {
		if i > 0 {
			b = append(b, ',')
		}
		binary := req.wantsBinary(output)
		hasBinary = hasBinary || binary
		b, raw = output.appendTo(b, raw, &x.outputs[output.source], v, binary)
	}
	b = append(b, "]}"...)

	if hasBinary {
		header["Content-Type"] = binaryType
		header[lengthHeader] = []string{strconv.Itoa(len(b))}
	} else {
		header["Content-Type"] = jsonType
	}
	x.reply = append(b, raw...)
}

// appendTo appends the object of an output that is made from a to b. If it is binary, its data is appended to raw.
func (o *requestedOutput) appendTo(b, raw []byte, a *tensorjson.Array, v *version, binary bool) (_, _ []byte) {
	datatype, shape := o.Datatype, a.Shape
	var classes []string
	switch {
	case o.classification > 0:
		datatype = "BYTES"
		classes, shape = v.classifications(a, o.classification)
	case o.json != nil:
		shape = shape[:1]
	}
	b = append(b, '{')
	b = o.appendDescription(b, datatype, shape)

	if !binary {
		b = append(b, `,"data":`...)
		if o.classification > 0 {
			b = appendJSONStrings(b, classes)
		} else {
			b = o.appendJSON(b, a, v)
		}
		return append(b, '}'), raw
	}

	start := len(raw)
	if o.classification > 0 {
		raw = appendBinaryStrings(raw, classes...)
	} else {
		raw = o.appendBinary(raw, a, v)
	}
	b = append(b, `,"parameters":{"binary_data_size":`...)
	b = appendInt(b, len(raw)-start)
	return append(b, "}}"...), raw
}

// appendDescription appends the members "name", "datatype" and "shape" of an output.
func (p *port) appendDescription(b []byte, datatype string, shape []int) []byte {
	b = append(b, `"name":`...)
	b = append(b, p.jsonName...)
	b = append(b, `,"datatype":"`...)
	b = append(b, datatype...)
	b = append(b, `","shape":[`...)
	for i, size := range shape {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendInt(b, size)
	}
	return append(b, ']')
}

// appendJSON appends the elements of an output that is made from a, as a flat list.
func (p *port) appendJSON(b []byte, a *tensorjson.Array, v *version) []byte {
	if p.json == nil {
		return a.AppendFlat(b)
	}
	return appendRows(b, a.Floats(), v, p.json)
}

// appendBinary appends the bytes of an output that is made from a.
func (p *port) appendBinary(b []byte, a *tensorjson.Array, v *version) []byte {
	if p.binary == nil {
		return append(b, a.Data...)
	}
	for row := range slices.Chunk(a.Floats(), v.classes) {
		b = p.binary(b, row, v)
	}
	return b
}
