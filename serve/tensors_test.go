package serve

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

const free = graph.Unknown

func tensorModel(b *graph.Builder, weights map[string]tensor.Tensor) *models.Model {
	OK(b.Err)
	info := models.Info{Architecture: models.Architecture{Name: "onnx"}, Kind: models.TensorModel}
	return &models.Model{Info: info, Net: Must(link.NewNet(&b.Graph, weights)).(*nn.Net)}
}

// lookup gives "vectors", in which an ID of i, below 4, becomes {i, -i} / divisor; and "twice" the IDs.
func lookup() *models.Model {
	var b graph.Builder
	symbols := []string{"batch", "length", ""}
	ids := b.Input("ids", tensor.I64, []int{free, free}, symbols[:2])
	divisors := b.Input("divisors", tensor.F32, []int{free, free, 1}, symbols)
	rows := b.Add(graph.Gather, 0, b.Param(&graph.Param{Name: "table", Shape: []int{4, 2}}), ids)
	b.Output("vectors", b.Add(graph.Div, nil, rows, divisors), symbols)
	b.Output("twice", b.Add(graph.Add, nil, ids, ids), symbols[:2])
	return tensorModel(&b, map[string]tensor.Tensor{"table": tensor.Of([]float32{0, 0, 1, -1, 2, -2, 3, -3}, 4, 2)})
}

// A sent is an input of a request: JSON if its data is a string, and else binary.
type sent struct {
	name, datatype string
	shape          []int
	data           any
}

// send returns a request. Each input's data comes before its name, as from an encoder that sorts keys.
func send(inputs ...sent) (q inference) {
	var objects []string
	for _, in := range inputs {
		data := fmt.Sprintf(`"data":%s`, in.data)
		if _, isText := in.data.(string); !isText {
			data = fmt.Sprintf(`"parameters":{"binary_data_size":%d}`, len(pack(in.data)))
			q.raw += string(pack(in.data))
		}
		objects = append(objects, fmt.Sprintf(`{%s,"datatype":%q,"name":%q,"shape":%s}`, data, in.datatype, in.name, toJSON(in.shape)))
	}
	q.text = `{"inputs":[` + strings.Join(objects, ",") + "]}"
	return q
}

// lookUp returns a request to lookup, with divisors of 1, and the vectors that it should get.
func lookUp(rows int, ids ...int64) (q inference, vectors string) {
	var want []int64
	for _, id := range ids {
		want = append(want, id, -id)
	}
	length := len(ids) / rows
	q = send(sent{"ids", "INT64", []int{rows, length}, toJSON(ids)},
		sent{"divisors", "FP32", []int{rows, length, 1}, toJSON(slices.Repeat([]int{1}, len(ids)))})
	return q, fmt.Sprintf(`"shape":[%d,%d,2],"data":%s`, rows, length, toJSON(want))
}

// single serves a model as "mnist", with no registry.
func single(t testing.TB, c Config, m *models.Model) fixture {
	return fixture{Server: Must(NewSingle("mnist", m, c))}.listen(t)
}

// split returns the JSON of a reply, and the bytes after it.
func (a answer) split() (text, raw []byte) {
	length := len(a.body)
	if header := a.header.Get(lengthHeader); header != "" {
		length = Must(strconv.Atoi(header))
	}
	return a.body[:length], a.body[length:]
}

func TestATensorModelsRoutes(t *testing.T) {
	f := single(t, Config{}, lookup())
	const ports = `"inputs":[{"name":"ids","datatype":"INT64","shape":[-1,-1]},{"name":"divisors","datatype":"FP32","shape":[-1,-1,1]}],
		"outputs":[{"name":"vectors","datatype":"FP32","shape":[-1,-1,2]},{"name":"twice","datatype":"INT64","shape":[-1,-1]}]`
	if a := f.get("/v2/models/mnist"); !sameJSON(a.body, `{"name":"mnist","versions":["1"],"platform":"gaggle",`+ports+"}") {
		t.Errorf("got %v", a)
	}
	for _, path := range []string{"/mnist", "/_/status"} {
		if a := f.get(path); !a.is(200, `"name":"divisors"`) {
			t.Errorf("%s got %v", path, a)
		}
	}

	q, vectors := lookUp(2, 1, 2, 3, 0)
	want := `{"model_name":"mnist","model_version":"1","outputs":[{"name":"vectors","datatype":"FP32",` + vectors +
		`},{"name":"twice","datatype":"INT64","shape":[2,2],"data":[2,4,6,0]}]}`
	for _, a := range []answer{f.infer(q), f.post(q.text)} {
		if string(a.body) != want {
			t.Errorf("got %v, want %s", a, want)
		}
	}
	if a := f.infer(q.with(`"outputs":[{"name":"twice"}]`)); !a.is(200, "[2,4,6,0]") || a.is(200, "vectors") {
		t.Errorf("for one output, got %v", a)
	}
	for _, body := range []string{good, string(Stripes(0).PNG(0))} {
		if a := f.post(body); !a.is(400, "takes no images") || !a.is(400, `"ids", INT64 of shape [batch][length]`) {
			t.Errorf("got %v", a)
		}
	}
	f.wantMetrics(t, map[string]float64{"images_total": 6, "requests_total 200": 3, "requests_total 400": 2})
}

func TestEveryTypeIsExact(t *testing.T) {
	half, brain := tensor.ToFloat16, tensor.ToBFloat16
	cases := []struct {
		dtype         tensor.DType
		text, refused string
		binary        any
	}{
		{tensor.Bool, "[true,false]", "1", []bool{true, false}},
		{tensor.I8, "[-128,127]", "128", []int8{-128, 127}},
		{tensor.I16, "[-32768,32767]", "1.5", []int16{-32768, 32767}},
		{tensor.I32, "[-2147483648,7]", "1e2", []int32{math.MinInt32, 7}},
		{tensor.I64, "[-9223372036854775808,9007199254740993]", "9223372036854775808", []int64{math.MinInt64, 1<<53 + 1}},
		{tensor.U8, "[0,255]", "-1", []uint8{0, 255}},
		{tensor.U16, "[1,65535]", "65536", []uint16{1, 65535}},
		{tensor.U32, "[2,4294967295]", "true", []uint32{2, math.MaxUint32}},
		{tensor.U64, "[3,18446744073709551615]", `"3"`, []uint64{3, math.MaxUint64}},
		{tensor.F16, "[-0.5,65504]", "70000", []tensor.Float16{half(-0.5), half(65504)}},
		{tensor.BF16, "[1.5,-256]", "1e39", []tensor.BFloat16{brain(1.5), brain(-256)}},
		{tensor.F32, "[0.1,1e-30]", "null", []float32{0.1, 1e-30}},
		{tensor.F64, "[0.1234567890123456,1e+300]", "1e309", []float64{0.1234567890123456, 1e300}},
	}
	var b graph.Builder
	var asText, asBinary []sent
	var wantRaw []byte
	for _, c := range cases {
		name := `"` + c.dtype.String() // which needs an escape
		x := b.Input(name, c.dtype, []int{free, 1}, []string{"batch", ""})
		b.Output(name+" again", b.Add(graph.Squeeze, nil, x, b.Ints(1)), nil)
		asText = append(asText, sent{name, datatypes[c.dtype], []int{2, 1}, c.text})
		asBinary = append(asBinary, sent{name, datatypes[c.dtype], []int{2, 1}, c.binary})
		wantRaw = append(wantRaw, pack(c.binary)...)
	}
	f := single(t, Config{MaxBatch: 1}, tensorModel(&b, nil))

	slices.Reverse(asBinary) // the bytes follow the request's order, and not the model's
	for _, q := range []inference{send(asText...), send(asBinary...)} {
		var reply struct {
			Outputs []struct{ Data json.RawMessage }
		}
		OK(json.Unmarshal(f.infer(q).body, &reply))
		for i, c := range cases {
			if got := string(reply.Outputs[i].Data); got != c.text {
				t.Errorf("%v came back as %s, want %s", c.dtype, got, c.text)
			}
		}
		if _, raw := f.infer(q.with(`"parameters":{"binary_data_output":true}`)).split(); !slices.Equal(raw, wantRaw) {
			t.Errorf("got %x, want %x", raw, wantRaw)
		}
	}
	for i, c := range cases {
		bad := slices.Clone(asText)
		bad[i].data = "[" + c.refused + "]"
		if a := f.infer(send(bad...)); !a.is(400, c.refused+" at [0], which is") {
			t.Errorf("%s as %v got %v", c.refused, c.dtype, a)
		}
	}
	asText[0].data = []byte{1, 2}
	if a := f.infer(send(asText...)); !a.is(400, "neither 0 nor 1") {
		t.Errorf("got %v", a)
	}
}

func TestNumbersThatAreNotFinite(t *testing.T) {
	f := single(t, Config{}, lookup())
	divisors := []float32{0, 0, float32(math.Inf(1))}
	a := f.infer(send(sent{"ids", "INT64", []int{1, 3}, "[1,0,0]"}, sent{"divisors", "FP32", []int{1, 3, 1}, divisors}))
	if !a.is(200, `["Infinity","-Infinity","NaN","NaN",0,0]`) {
		t.Errorf("got %v", a)
	}
}

func TestBadTensors(t *testing.T) {
	f := single(t, Config{}, lookup())
	ids, divisors := sent{"ids", "INT64", []int{1, 2}, "[1,2]"}, sent{"divisors", "FP32", []int{1, 2, 1}, "[1,1]"}
	for q, want := range map[inference]string{
		send(ids):                `no input "divisors"`,
		send(ids, divisors, ids): `duplicate of the input "ids"`,
		send(ids, divisors).with(`"outputs":[{"name":"scores"}]`):     "there are vectors, twice",
		send(sent{"images", "INT64", []int{1, 2}, "[1,2]"}, divisors): `the name "images"`,
		send(sent{"ids", "INT32", []int{1, 2}, "[1,2]"}, divisors):    `in "ids": the datatype "INT32"`,
		send(sent{"ids", "BYTES", []int{1, 2}, []byte{0}}, divisors):  `the datatype "BYTES"`,
		send(sent{"ids", "INT64", []int{2}, "[1,2]"}, divisors):       "shape [2]",
		send(sent{"ids", "INT64", []int{0, 2}, "[]"}, divisors):       "shape [0][2]",
		send(sent{"ids", "INT64", []int{1, 2}, []int64{1}}, divisors): "8 bytes for shape",
		send(sent{"ids", "INT64", []int{2, 1}, "[1,2]"}, divisors):    `2 rows of "ids", and 1 of "divisors"`,
		send(sent{"ids", "INT64", []int{1, 3}, "[1,2,3]"}, divisors):  "do not broadcast",
		send(sent{"ids", "INT64", []int{1, 2}, "[1,77]"}, divisors):   "77",
	} {
		if a := f.infer(q); !a.is(400, want) {
			t.Errorf("%s: got %v, want 400 with %q", q.text, a, want)
		}
		if a := f.infer(send(divisors, ids)); !a.is(200, "[1,-1,2,-2]") {
			t.Errorf("after %s, a good request got %v", q.text, a)
		}
	}
	for _, shape := range [][]int{{1 << 39, 1 << 39}, {1 << 39, 0}} {
		if a := f.infer(send(sent{"ids", "INT64", shape, "[]"}, divisors)); !a.is(413, "inputs may hold") {
			t.Errorf("shape %v got %v", shape, a)
		}
	}
}

func TestARefusalOfTensorsBeginsWithItsCause(t *testing.T) {
	f := single(t, Config{}, lookup())
	ids := send(sent{"ids", "INT64", []int{1, 1}, "[1]"})
	for _, a := range []answer{f.infer(ids), f.post(ids.text)} {
		if !a.is(400, `found no input "divisors"; expected`) || a.is(400, "no images") {
			t.Errorf("a missing input got %v", a)
		}
	}
	if a := f.infer(inference{text: `{"ids":[[1]]}`}); !a.is(400, `the form {"inputs":[{"name"`) {
		t.Errorf("another form got %v", a)
	}
	if a := f.infer(ids.with(`"outputs":[{"name":"x"}]`)); !a.is(400, `output "x"`) || a.is(400, "divisors") {
		t.Errorf("a wrong output got %v", a)
	}
}

func TestBatchesKeepShapesAndErrorsApart(t *testing.T) {
	f := single(t, Config{MaxBatch: 8}, lookup())
	release := f.hold(t)
	requests := [][]int64{{1, 2}, {3}, {2, 99}, {0, 1, 2}, {1}, {3, 3}, {2, 0}}
	var replies []<-chan answer
	for _, ids := range requests {
		q, _ := lookUp(1, ids...)
		replies = append(replies, f.enqueue(t, q.text))
	}
	release()
	for i, ids := range requests {
		_, want := lookUp(1, ids...)
		status := 200
		if slices.Contains(ids, 99) {
			status, want = 400, "99"
		}
		if a := <-replies[i]; !a.is(status, want) {
			t.Errorf("%v got %v", ids, a)
		}
	}
	f.wantMetrics(t, map[string]float64{"batch_size_count": 3, "batch_size_sum": 7, "images_total": 6})
}

func TestTheOldestShapeLeadsEachBatch(t *testing.T) {
	v := Must(newVersion(lookup(), 1, &Config{MaxBatch: 3}))
	defer v.retire()
	var jobs []*job
	now := time.Now()
	for _, length := range []int{5, 9, 5, 5, 5, 9} {
		j := &job{ctx: t.Context(), deadline: now, hi: 1, wake: make(chan *worker, 1)}
		j.inputs = resize(j.inputs, 1)
		j.inputs[0].Shape = []int{1, length}
		jobs = append(jobs, j)
	}
	v.waiting = slices.Clone(jobs[1:])
	w := &worker{batch: jobs[:1:1]}
	v.fillBatch(w, now)
	if !slices.Equal(w.batch, []*job{jobs[0], jobs[2], jobs[3]}) {
		t.Errorf("the batch has %d jobs", len(w.batch))
	}
	v.release(w)
	if len(jobs[1].wake) != 1 || !slices.Equal(v.waiting, jobs[4:]) {
		t.Errorf("the worker did not go to the oldest job, and %d wait", len(v.waiting))
	}
}

func TestRandomRequestsAtOnce(t *testing.T) {
	f := single(t, Config{MaxBatch: 4}, lookup())
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			r := rand.New(rand.NewPCG(seed, 0))
			for range 60 {
				rows := 1 + r.IntN(3)*r.IntN(6)
				ids := make([]int64, rows*(1+r.IntN(4)*r.IntN(8)))
				for i := range ids {
					ids[i] = r.Int64N(4)
				}
				q, want := lookUp(rows, ids...)
				status := 200
				if r.IntN(5) == 0 {
					ids[r.IntN(len(ids))] = 1000 + int64(seed)
					q, _ = lookUp(rows, ids...)
					status, want = 400, fmt.Sprint(1000+seed)
				}
				if a := f.infer(q); !a.is(status, want) {
					t.Errorf("%s got %v", q.text, a)
				}
			}
		})
	}
	clients.Wait()
}

func TestRowsThatAffectEachOtherRunAlone(t *testing.T) {
	var b graph.Builder
	x, offset := b.Input("x", tensor.F32, []int{free}, nil), b.Input("offset", tensor.F32, nil, nil)
	b.Output("sum", b.Add(graph.Add, nil, b.Add(graph.ReduceSum, false, x, b.Ints(0)), offset), nil)
	f := single(t, Config{MaxBatch: 2}, tensorModel(&b, nil))
	release := f.hold(t)
	replies := map[string]<-chan answer{}
	for sum, x := range map[string][]int{"16": {1, 2, 3}, "25": {4, 5, 6}, "10": {}} {
		q := send(sent{"x", "FP32", []int{len(x)}, toJSON(x)}, sent{"offset", "FP32", []int{}, "[10]"})
		replies[sum] = f.enqueue(t, q.text)
	}
	release()
	for sum, reply := range replies {
		if a := <-reply; !a.is(200, `"shape":[],"data":[`+sum+"]") {
			t.Errorf("got %v, want %s", a, sum)
		}
	}
}

func TestHugeResultsAreRefused(t *testing.T) {
	var sized, outer graph.Builder
	shape := sized.Input("shape", tensor.I64, []int{2}, nil)
	sized.Output("ones", sized.Add(graph.Expand, nil, sized.Const(tensor.Scalar[float32](1)), shape), nil)
	f := single(t, Config{}, tensorModel(&sized, nil))
	for _, shape := range []string{"[1000000,1000000]", "[30000,30000]", "[4611686018427387904,4]"} {
		if a := f.infer(send(sent{"shape", "INT64", []int{2}, shape})); a.status != 413 {
			t.Errorf("%s got %v", shape, a)
		}
	}
	if a := f.infer(send(sent{"shape", "INT64", []int{2}, "[1,2]"})); !a.is(200, "[1,1]") {
		t.Errorf("got %v", a)
	}

	x := outer.Input("x", tensor.F32, []int{free, free, 1}, nil)
	outer.Output("products", outer.Add(graph.Mul, nil, x, outer.Add(graph.Transpose, []int{0, 2, 1}, x)), nil)
	f = single(t, Config{}, tensorModel(&outer, nil))
	products := func(rows, length int) answer {
		return f.infer(send(sent{"x", "FP32", []int{rows, length, 1}, make([]float32, rows*length)}))
	}
	if long, many := products(1, 100_000), products(4000, 100); long.status != 413 || !many.is(413, "would hold 40000000") {
		t.Errorf("got %v and %v", long, many)
	}
	f.requestBytes.Add(512<<20 - 100_000)
	f.model().ownBytes.Add(guaranteedBytes)
	if small, large := products(1, 100), products(10, 100); small.status != 200 || !large.is(503, "memory") {
		t.Errorf("with little memory left, got %v and %v", small, large)
	}
	f.requestBytes.Add(100_000 - 512<<20)
	f.model().ownBytes.Add(guaranteedBytes)
}

// pooling gives the mean of each of an image's three channels, under a name that classifiers have another use for.
func pooling(batch int, kind models.Kind) *models.Model {
	var b graph.Builder
	x := b.Input("pixels", tensor.F32, []int{batch, 3, free, free}, nil)
	b.Output("result", b.Add(graph.ReduceMean, false, x, b.Ints(2, 3)), nil)
	if kind == models.ImageModel {
		b.Output("negative", b.Add(graph.Neg, nil, x), nil)
	}
	if kind == models.ImageModel && batch == 1 { // an output with no rows keeps it from being batched
		b.Output("sum", b.Add(graph.ReduceSum, false, x, b.Ints(0, 1, 2, 3)), nil)
	}
	m := tensorModel(&b, nil)
	m.Kind = kind
	m.Preprocess = vision.Preprocess{Crop: 2, Mean: []float64{0, 0, 0}, Std: []float64{1, 1, 1}}
	if kind == models.Classifier {
		m.Architecture.Classes = 3
		m.Net = Must(m.Net.WithInput(m.Preprocess.Shape()))
	}
	return m
}

func TestAnImageModelTakesFiles(t *testing.T) {
	m, files := pooling(free, models.ImageModel), [][]byte{Stripes(0).PNG(0), Stripes(0).PNG(1)}
	var images [2]vision.Image
	OK(vision.Decode(&images[0], files[0]))
	OK(vision.Decode(&images[1], files[1]))
	runner := Must(m.Net.Runner(nn.PlanConfig{}))
	defer runner.Close()
	want := Must(tensor.Values[float32](Must(runner.Run(Must(m.Inputs(&images[0], &images[1]))))["result"]))

	f := single(t, Config{MaxBatch: 1}, m)
	for _, name := range []string{"pixels", "images"} {
		if a := f.infer(send(sent{name, "BYTES", []int{2}, toJSON(files)})); !a.is(200, `"shape":[2,3],"data":`+toJSON(want)) {
			t.Errorf("as %s, got %v, want %v", name, a, want)
		}
	}
	body, kind := form(files...)
	if a := f.post(body, "Content-Type", kind); !a.is(200, `{"outputs":{"result":`+toJSON([][]float32{want[:3], want[3:]})) {
		t.Errorf("got %v, want %v", a, want)
	}
	const reply = `{"outputs":{"result":[[1,2,3]],"negative":[[[[-1]],[[-2]],[[-3]]]]},"version":1}`
	if a := f.post(request("[[[[1]],[[2]],[[3]]]]")); !sameJSON(a.body, reply) {
		t.Errorf("got %v", a)
	}

	f = single(t, Config{}, pooling(1, models.ImageModel))
	if one, two := f.post(string(files[0])), f.post(body, "Content-Type", kind); !one.is(200, toJSON(want[:3])) || !two.is(400, "2 images") {
		t.Errorf("with a fixed batch, got %v and %v", one, two)
	}
}

func TestAClassifierHasItsOwnNamesToo(t *testing.T) {
	const own, shared = `"name":"result","datatype":"FP32","shape":[2,3],"data":[1,3,2,6,5,4]`, `"INT64","shape":[2],"data":[1,0]`
	input := func(name string, size int) inference {
		var values []float32
		for _, mean := range []float32{1, 3, 2, 6, 5, 4} {
			values = append(values, slices.Repeat([]float32{mean}, size*size)...)
		}
		return send(sent{name, "FP32", []int{2, 3, size, size}, values})
	}
	for _, c := range []struct{ batch, size int }{{free, 2}, {free, 4}, {1, 2}} {
		f := single(t, Config{}, pooling(c.batch, models.Classifier))
		for q, want := range map[inference]string{
			input("pixels", c.size): `"outputs":[{` + own + "}]",
			input("images", c.size): shared,
			input("pixels", c.size).with(`"outputs":[{"name":"labels"}]`): `["1","0"]`,
			input("pixels", c.size).with(`"outputs":[{"name":"result"}]`): own,
			input("images", c.size).with(`"outputs":[{"name":"result"}]`): shared,
		} {
			if a := f.infer(q); !a.is(200, want) {
				t.Errorf("%+v: %s got %v, want %s", c, q.text, a, want)
			}
		}
	}

	m := pooling(free, models.Classifier)
	m.Softmax = true
	body := strings.NewReader(request("[[[[0.25]],[[0.5]],[[0.25]]]]"))
	if a := ask("POST", single(t, Config{}, m).url+"/mnist?top=1", body); a.Probabilities[0] != 0.5 || a.Top[0][0].Probability != 0.5 {
		t.Errorf("a model that gives probabilities got %v", a)
	}
}

func TestSwapsBetweenSignatures(t *testing.T) {
	f := start(t, Config{}, lookup())
	q, vectors := lookUp(1, 1, 2)
	releaseFirst := f.hold(t)
	first := f.enqueue(t, q.text)
	f.publish(always(2))
	Eventually(t, "version 2", func() bool { return f.get("/mnist").Version == 2 })
	late := f.infer(q)

	releaseSecond := f.hold(t)
	second := f.enqueue(t, good)
	f.publish(pooling(free, models.ImageModel))
	Eventually(t, "version 3", func() bool { return f.get("/mnist").Version == 3 }) // a POST could wait at version 2
	if a := f.post(string(Stripes(0).PNG(0))); !a.is(200, "negative") {
		t.Errorf("version 3 gave %v", a)
	}
	releaseFirst()
	releaseSecond()
	if a, b := <-first, <-second; !a.is(200, vectors) || !b.is(200, `"result":[2]`) || !late.is(400, `one input "images"`) {
		t.Errorf("got %v, %v and %v", a, b, late)
	}
}

func TestAHandlerServesTensors(t *testing.T) {
	m := lookup()
	m.Architecture.Name = `my "net"`
	h := Must(NewHandler(m, Config{}))
	defer h.Close()
	q, want := lookUp(1, 3)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest("POST", "/any/path", strings.NewReader(q.text)))
	if a := receive(w.Result()); !a.is(200, want) || !json.Valid(a.body) {
		t.Errorf("got %v", a)
	}
}
