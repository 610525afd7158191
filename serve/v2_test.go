package serve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// An inference is the JSON of a request, and the bytes after it.
type inference struct{ text, raw string }

func toJSON(v any) string { return string(Must(json.Marshal(v))) }

func textInput(datatype, data string, shape ...int) inference {
	return inference{text: fmt.Sprintf(`{"inputs":[{"data":%s,"name":"images","datatype":%q,"shape":%s}]}`, data, datatype, toJSON(shape))}
}

func binaryInput(datatype string, raw []byte, shape ...int) inference {
	const layout = `{"inputs":[{"name":"images","datatype":%q,"shape":%s,"parameters":{"binary_data_size":%d}}]}`
	return inference{fmt.Sprintf(layout, datatype, toJSON(shape), len(raw)), string(raw)}
}

func (q inference) with(members string) inference {
	return inference{"{" + members + "," + q.text[1:], q.raw}
}

func (f fixture) infer(q inference) answer {
	var header []string
	if q.raw != "" {
		header = []string{lengthHeader, strconv.Itoa(len(q.text))}
	}
	return ask("POST", f.url+"/v2/models/mnist/infer", strings.NewReader(q.text+q.raw), header...)
}

func pack(v any) []byte { return Must(binary.Append(nil, binary.LittleEndian, v)) }

func packEach[T string | []byte](elements ...T) (b []byte) {
	for _, e := range elements {
		b = append(binary.LittleEndian.AppendUint32(b, uint32(len(e))), e...)
	}
	return b
}

func sameJSON(got []byte, want string) bool {
	var a, b any
	OK(json.Unmarshal([]byte(want), &b))
	return json.Unmarshal(got, &a) == nil && reflect.DeepEqual(a, b)
}

func TestV2Metadata(t *testing.T) {
	f := start(t, Config{}, always(1), always(2))
	const metadata = `{"name":"mnist","versions":["2"],"platform":"gaggle",
		"inputs":[{"name":"images","datatype":"FP32","shape":[-1,1,28,28]}],
		"outputs":[{"name":"scores","datatype":"FP32","shape":[-1,10]},{"name":"result","datatype":"INT64","shape":[-1]},
		{"name":"probabilities","datatype":"FP32","shape":[-1]},{"name":"labels","datatype":"BYTES","shape":[-1]}]}`
	for path, want := range map[string]string{
		"health/live": `{"live":true}`, "health/ready": `{"ready":true}`, "models/mnist": metadata, "models/mnist/versions/2": metadata,
		"models/mnist/ready": `{"name":"mnist","ready":true}`, "models/mnist/versions/2/ready": `{"name":"mnist","ready":true}`,
	} {
		if a := f.get("/v2/" + path); a.status != 200 || !sameJSON(a.body, want) {
			t.Errorf("%s got %v", path, a)
		}
	}
	if a := f.get("/v2"); !a.is(200, `"extensions":["binary_tensor_data","classification","model_configuration"]`) {
		t.Errorf("got %v", a)
	}
	for route, want := range map[string]int{
		"GET other": 404, "GET other/ready": 404, "POST other/infer": 404, "GET mnist/versions/1": 404, "GET mnist/versions/1/ready": 404,
		"POST mnist/versions/1/infer": 404, "POST mnist/versions/2/infer": 200,
	} {
		method, path, _ := strings.Cut(route, " ")
		if a := ask(method, f.url+"/v2/models/"+path, strings.NewReader(flat.text)); a.status != want || (a.Error == "") != (want == 200) {
			t.Errorf("%s got %v, want %d", route, a, want)
		}
	}
}

func TestV2Infer(t *testing.T) {
	f, files := start(t, Config{}, trained()), [][]byte{Stripes(0).PNG(0), Stripes(0).PNG(1)}
	_, first, p := stripe(0)
	_, second, q := stripe(1)
	values, image := slices.Concat(first, second), func(v []float32) any { return []any{slices.Collect(slices.Chunk(v, 28))} }
	var doubles []float64
	for _, x := range values {
		doubles = append(doubles, float64(x))
	}
	scores, probabilities := slices.Concat(p.Scores, q.Scores), []float32{float32(p.Probability), float32(q.Probability)}
	const head = `{"model_name":"mnist","model_version":"1",`
	const layout = `"outputs":[{"name":"scores","datatype":"FP32","shape":[2,10],%s},{"name":"result","datatype":"INT64","shape":[2],%s},
		{"name":"probabilities","datatype":"FP32","shape":[2],%s},{"name":"labels","datatype":"BYTES","shape":[2],%s}]}`
	data := func(v any) string { return `"data":` + toJSON(v) }
	size := func(n int) string { return fmt.Sprintf(`"parameters":{"binary_data_size":%d}`, n) }
	labels := packEach(p.Label, q.Label)
	check := func(in inference, text string, raw []byte) {
		t.Helper()
		a := f.infer(in)
		if gotText, gotRaw := a.split(); !sameJSON(gotText, text) || !bytes.Equal(gotRaw, raw) {
			t.Errorf("%.150s: got %q, want %s and %q", in.text, a.body, text, raw)
		}
	}
	for _, in := range []inference{
		textInput("FP32", toJSON(values), 2, 1, 28, 28),
		textInput("FP32", toJSON([]any{image(first), image(second)}), 2, 1, 28, 28),
		textInput("BYTES", toJSON(files), 2),
		textInput("BYTES", toJSON([]any{files[:1], files[1:]}), 2, 1),
		binaryInput("FP32", pack(values), 2, 1, 28, 28),
		binaryInput("FP64", pack(doubles), 2, 1, 28, 28),
		binaryInput("BYTES", packEach(files...), 2),
	} {
		check(in.with(`"parameters":null,"outputs":null`),
			fmt.Sprintf(head+layout, data(scores), data([]int{p.Class, q.Class}), data(probabilities), data([]string{p.Label, q.Label})), nil)
		check(in.with(`"id":"a\"b","parameters":{"binary_data_output":true}`),
			fmt.Sprintf(head+`"id":"a\"b",`+layout, size(80), size(16), size(8), size(len(labels))),
			slices.Concat(pack(scores), pack([]int64{int64(p.Class), int64(q.Class)}), pack(probabilities), labels))
		check(in.with(`"parameters":{"binary_data_output":true},
			"outputs":[{"name":"labels"},{"name":"result","parameters":{"binary_data":false}}]`),
			fmt.Sprintf(head+`"outputs":[{"name":"labels","datatype":"BYTES","shape":[2],%s},
				{"name":"result","datatype":"INT64","shape":[2],%s}]}`,
				size(len(labels)), data([]int{p.Class, q.Class})), labels)
	}
	ones := f.infer(textInput("FP32", strings.ReplaceAll(zeros(784), "0", "1"), 1, 1, 28, 28))
	check(binaryInput("FP16", bytes.Repeat([]byte{0, 0x3c}, 784), 1, 1, 28, 28), string(ones.body), nil)
}

var flat = textInput("FP32", zeros(784), 1, 1, 28, 28)

var badInferences = map[inference]string{
	{text: "{}"}:           `no input "images"`,
	{text: flat.text[:50]}: "not valid",
	{text: strings.Replace(flat.text, "images", "x", 1)}:                 `the name "x"`,
	{text: `{"inputs":[{"name":"images"}]}`}:                             "or neither",
	{flat.text, "xy"}:                                                    "2 bytes after the JSON",
	flat.with(flat.text[1 : len(flat.text)-1]):                           "a duplicate of the input",
	flat.with(`"outputs":[{"name":"x"}]`):                                `the output "x"`,
	flat.with(`"outputs":[{"name":"result"},{"name":"result"}]`):         "once each",
	flat.with(`"parameters":{"binary_data_output":1}`):                   "neither true nor false",
	textInput("INT8", zeros(784), 1, 1, 28, 28):                          `datatype "INT8"`,
	textInput("FP32", zeros(783), 1, 1, 28, 28):                          "data of shape [783]",
	textInput("FP32", zeros(2, 392), 1, 1, 28, 28):                       "data of shape [2][392]",
	textInput("FP32", zeros(784), 1, 784):                                "shape [1][784]",
	textInput("FP32", "[]", 0, 1, 28, 28):                                "shape [0][1]",
	textInput("FP32", zeros(784), -1, 1, 28, 28):                         "not a count",
	textInput("BYTES", `["AA=="]`, 2):                                    "1 files for shape [2]",
	textInput("BYTES", `["AA=="]`, 1):                                    "image 0",
	textInput("BYTES", `["?"]`, 1):                                       "illegal base64",
	binaryInput("BYTES", []byte{9, 0, 0, 0, 1}, 1):                       "longer than",
	binaryInput("FP32", make([]byte, 8), 1, 1, 28, 28):                   "8 bytes for shape",
	binaryInput("FP16", bytes.Repeat([]byte{0xff}, 2*784), 1, 1, 28, 28): "not finite",
}

func TestV2Errors(t *testing.T) {
	f := start(t, Config{}, always(1))
	for in, want := range badInferences {
		if a := f.infer(in); !a.is(400, want) {
			t.Errorf("%.80s: got %v, want 400 with %q", in.text, a, want)
		}
		if a := f.infer(flat); a.status != 200 {
			t.Errorf("after %.80s, a good request got %v", in.text, a)
		}
	}
	for _, length := range []string{"-1", "x", "99999"} {
		if a := ask("POST", f.url+"/v2/models/mnist/infer", strings.NewReader(flat.text), lengthHeader, length); !a.is(400, lengthHeader) {
			t.Errorf("a length of %s got %v", length, a)
		}
	}
	if a := f.infer(textInput("FP32", "[0]", 1<<39, 1, 28, 28)); a.status != 413 {
		t.Errorf("a huge shape got %v", a)
	}
}
