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
		a := &x.outputs[output.source]
		b = append(b, '{')
		b = output.appendDescription(b, a)
		if req.wantsBinary(output) {
			hasBinary = true
			start := len(raw)
			raw = output.appendBinary(raw, a, v)
			b = append(b, `,"parameters":{"binary_data_size":`...)
			b = appendInt(b, len(raw)-start)
			b = append(b, '}')
		} else {
			b = append(b, `,"data":`...)
			b = output.appendJSON(b, a, v)
		}
		b = append(b, '}')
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

// appendDescription appends the members "name", "datatype" and "shape" of an output that is made from a.
func (p *port) appendDescription(b []byte, a *tensorjson.Array) []byte {
	b = append(b, `"name":`...)
	b = append(b, p.jsonName...)
	b = append(b, `,"datatype":"`...)
	b = append(b, p.Datatype...)
	b = append(b, `","shape":[`...)
	shape := a.Shape
	if p.json != nil {
		shape = shape[:1]
	}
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
