package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// fuzzed answers with a model. It checks that the client alone is blamed, and that replies are JSON.
func fuzzed(f *testing.F, p protocol, m *models.Model) func(t *testing.T, body []byte, header, value string) answer {
	h := Must(NewHandler(m, Config{}))
	f.Cleanup(h.Close)
	return func(t *testing.T, body []byte, header, value string) answer {
		r, w := httptest.NewRequest("POST", "/", bytes.NewReader(body)), httptest.NewRecorder()
		r.Header.Set(header, value)
		h.predict(w, r, p)
		a := receive(w.Result())
		text, _ := a.split()
		blamesClient := (a.status == 400 || a.status == 413) && a.Error != ""
		if !json.Valid(text) || a.status != 200 && !blamesClient || h.queuedRows.Load() != 0 || h.requestBytes.Load() != 0 {
			t.Fatalf("got %v, leaving %d rows and %d bytes", a, h.queuedRows.Load(), h.requestBytes.Load())
		}
		return a
	}
}

func FuzzPlain(f *testing.F) {
	files, kind := form(Stripes(0).PNG(0))
	f.Add([]byte(files), kind)
	f.Add(Stripes(0).PNG(0), "")
	for _, body := range []string{
		request(zeros(2, 1, 2, 2)), `{"a":{"b":"]"}, "images": [[[[1e-3,-2],[0.5,4]]]]}`, request("[[1],2]"), request("null"),
	} {
		f.Add([]byte(body), "application/json")
	}
	post := fuzzed(f, plain{}, custom())
	f.Fuzz(func(t *testing.T, body []byte, kind string) {
		a := post(t, body, "Content-Type", kind)
		if a.status != 200 || vision.IsImage(body) || strings.HasPrefix(strings.ToLower(kind), "multipart/") {
			return
		}
		var members map[string]json.RawMessage
		var images [][1][2][2]float32
		err := errors.Join(json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &members), json.Unmarshal(members["images"], &images))
		if again := post(t, []byte(request(toJSON(images))), "Content-Type", ""); err != nil || !bytes.Equal(a.body, again.body) {
			t.Fatalf("got %v, and through the standard decoder %v and %v", a, again, err)
		}
	})
}

func FuzzV2(f *testing.F) {
	fuzzV2(f, custom(),
		textInput("FP32", zeros(4), 1, 1, 2, 2).with(`"id":"x","outputs":[{"name":"labels","parameters":{"binary_data":true}}]`),
		textInput("FP64", zeros(2, 1, 2, 2), 2, 1, 2, 2),
		textInput("BYTES", toJSON([][]byte{Stripes(0).PNG(0)}), 1),
		binaryInput("FP16", make([]byte, 8), 1, 1, 2, 2).with(`"parameters":{"binary_data_output":true}`),
		binaryInput("FP32", make([]byte, 16), 1, 1, 2, 2),
		binaryInput("BYTES", packEach(Stripes(0).PNG(0)), 1))
}

func FuzzV2Tensors(f *testing.F) {
	text, _ := lookUp(2, 0, 1, 2, 3)
	empty := send(sent{"ids", "INT64", []int{1, 0}, "[]"}, sent{"divisors", "FP32", []int{1, 0, 1}, "[]"})
	binary := send(sent{"divisors", "FP64", []int{1, 1, 1}, []float64{2}}, sent{"ids", "INT64", []int{1, 1}, []int64{3}})
	fuzzV2(f, lookup(), text, empty, binary.with(`"outputs":[{"name":"twice","parameters":{"binary_data":true}}]`))
}

func fuzzV2(f *testing.F, m *models.Model, seeds ...inference) {
	for _, in := range seeds {
		f.Add([]byte(in.text), []byte(in.raw))
	}
	post := fuzzed(f, v2{}, m)
	f.Fuzz(func(t *testing.T, text, raw []byte) {
		a := post(t, slices.Concat(text, raw), lengthHeader, strconv.Itoa(len(text)))
		if a.status == 200 && !json.Valid(bytes.TrimPrefix(text, []byte("\ufeff"))) {
			t.Fatalf("what is not JSON got %v", a)
		}
	})
}
