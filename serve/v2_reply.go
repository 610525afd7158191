package serve

import (
	"encoding/binary"
	"math"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
)

// A v2Tensor describes an input or an output.
type v2Tensor struct {
	Name     string `json:"name"`
	Datatype string `json:"datatype"`
	Shape    []int  `json:"shape"`

	// These append an output's elements for one row.
	text, binary func(b []byte, row []float32, v *version) []byte
}

var le = binary.LittleEndian

var v2Outputs = [...]v2Tensor{
	{Name: "scores", Datatype: "FP32", text: appendScores, binary: func(b []byte, row []float32, _ *version) []byte {
		for _, x := range row {
			b = le.AppendUint32(b, math.Float32bits(x))
		}
		return b
	}},
	{Name: "result", Datatype: "INT64", text: appendClass, binary: func(b []byte, row []float32, _ *version) []byte {
		return le.AppendUint64(b, uint64(scores.Best(row)))
	}},
	{Name: "probabilities", Datatype: "FP32", text: appendProbability, binary: func(b []byte, row []float32, _ *version) []byte {
		return le.AppendUint32(b, math.Float32bits(probability(row)))
	}},
	{Name: "labels", Datatype: "BYTES", text: appendLabel, binary: func(b []byte, row []float32, v *version) []byte {
		label := v.model.Label(scores.Best(row))
		return append(le.AppendUint32(b, uint32(len(label))), label...)
	}},
}

func appendScores(b []byte, row []float32, _ *version) []byte {
	for _, x := range row {
		b = append(appendFloat(b, x), ',')
	}
	return b[:len(b)-1]
}

var binaryType = []string{"application/octet-stream"}

func (v2) encode(x *exchange, v *version, header http.Header) {
	q, rows := &x.v2, len(x.outputs)/v.classes
	number := func(b []byte, before string, n int) []byte {
		return strconv.AppendInt(append(b, before...), int64(n), 10)
	}
	b := append(append(x.reply, `{"model_name":"`...), x.name...) // a registry's names need no escapes
	if b = append(number(b, `","model_version":"`, v.number), '"'); q.id != nil {
		b = append(append(b, `,"id":`...), q.id...)
	}
	for kind, all := 0, len(q.outputs) == 0; all && kind < len(v2Outputs); kind++ {
		q.outputs = append(q.outputs, v2Output{kind: kind})
	}
	b = append(b, `,"outputs":[`...)
	raw := x.body[:0] // which nothing needs now
	for _, out := range q.outputs {
		t := &v2Outputs[out.kind]
		b = append(append(append(append(b, `{"name":"`...), t.Name...), `","datatype":"`...), t.Datatype...)
		if b = number(b, `","shape":[`, rows); out.kind == 0 {
			b = number(b, ",", v.classes)
		}
		if !out.binary && (out.explicit || !q.allBinary) {
			b = append(appendEach(append(b, `],"data":`...), x.outputs, v, t.text), "},"...)
			continue
		}
		before := len(raw)
		for row := range slices.Chunk(x.outputs, v.classes) {
			raw = t.binary(raw, row, v)
		}
		b = append(number(b, `],"parameters":{"binary_data_size":`, len(raw)-before), "}},"...)
	}
	b = append(b[:len(b)-1], "]}"...)
	if header["Content-Type"] = jsonType; len(raw) > 0 {
		header["Content-Type"], header[lengthHeader] = binaryType, []string{strconv.Itoa(len(b))}
	}
	x.reply = append(b, raw...)
}

// checkVersion refuses a path that names any version but the live one.
func checkVersion(r *http.Request, name string, live int) error {
	if want := r.PathValue("version"); want != "" && want != strconv.Itoa(live) {
		return statusf(http.StatusNotFound, "version %.20s of %s is not being served: version %d is", want, name, live)
	}
	return nil
}

func (h *Handler) v2Infer(w http.ResponseWriter, r *http.Request) { h.predict(w, r, v2{}) }

func (h *Handler) v2Ready(w http.ResponseWriter, r *http.Request) {
	h.v2Describe(w, r, func(description) any { return map[string]any{"name": h.name, "ready": true} })
}

func (h *Handler) v2Metadata(w http.ResponseWriter, r *http.Request) {
	h.v2Describe(w, r, func(d description) any {
		outputs := v2Outputs
		for i := range outputs {
			outputs[i].Shape = []int{-1}
		}
		outputs[0].Shape = []int{-1, d.Architecture.Classes}
		return map[string]any{
			"name": h.name, "versions": []string{strconv.Itoa(d.Version)}, "platform": "gaggle",
			"inputs": []v2Tensor{{Name: inputName, Datatype: "FP32", Shape: append([]int{-1}, d.Input...)}}, "outputs": outputs,
		}
	})
}

func (h *Handler) v2Describe(w http.ResponseWriter, r *http.Request, body func(description) any) {
	d, err := h.describe()
	if err == nil {
		err = checkVersion(r, h.name, d.Version)
	}
	if err != nil {
		fail(w, err)
		return
	}
	reply(w, body(d))
}

func v2Server(w http.ResponseWriter, _ *http.Request) {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/gaggle-ml/gaggle" && module.Version != "" {
				version = module.Version
			}
		}
	}
	reply(w, map[string]any{"name": "gaggle", "version": version, "extensions": []string{"binary_tensor_data"}})
}
