package serve

import (
	"net/http"
	"slices"
	"strconv"
)

func (v2) encode(x *exchange, v *version, header http.Header) {
	req := &x.v2
	if len(req.outputs) == 0 {
		for i := range v2Outputs {
			req.outputs = append(req.outputs, requestedOutput{v2Output: &v2Outputs[i]})
		}
	}

	b := append(x.reply, `{"model_name":"`...)
	b = append(b, x.modelName...) // a registry's names need no escapes
	b = append(b, `","model_version":"`...)
	b = appendInt(b, v.number)
	b = append(b, '"')
	if req.id != nil {
		b = append(b, `,"id":`...)
		b = append(b, req.id...)
	}

	// The binary tensors collect in the memory of the request's body, which is free once the id has been copied.
	raw := x.body[:0]
	b = append(b, `,"outputs":[`...)
	for i, output := range req.outputs {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, '{')
		b = output.appendDescription(b, len(x.outputs)/v.classes, v.classes)
		if req.wantsBinary(output) {
			start := len(raw)
			for row := range slices.Chunk(x.outputs, v.classes) {
				raw = output.binary(raw, row, v)
			}
			b = append(b, `,"parameters":{"binary_data_size":`...)
			b = appendInt(b, len(raw)-start)
			b = append(b, '}')
		} else {
			b = append(b, `,"data":`...)
			b = appendRows(b, x.outputs, v, output.json)
		}
		b = append(b, '}')
	}
	b = append(b, "]}"...)

	if len(raw) > 0 {
		header["Content-Type"] = binaryType
		header[lengthHeader] = []string{strconv.Itoa(len(b))}
	} else {
		header["Content-Type"] = jsonType
	}
	x.reply = append(b, raw...)
}

// appendDescription appends the members "name", "datatype" and "shape" of an output's JSON object.
func (o *v2Output) appendDescription(b []byte, rows, classes int) []byte {
	b = append(b, `"name":"`...)
	b = append(b, o.name...)
	b = append(b, `","datatype":"`...)
	b = append(b, o.datatype...)
	b = append(b, `","shape":[`...)
	b = appendInt(b, rows)
	if o.perClass {
		b = append(b, ',')
		b = appendInt(b, classes)
	}
	return append(b, ']')
}
