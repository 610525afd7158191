package onnx

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// portOf declares a tensor. A size is an int, or the name of a free one.
func portOf(name string, dtype tensor.DType, sizes ...any) proto.Value {
	shape := &proto.Shape{}
	for _, size := range sizes {
		switch size := size.(type) {
		case int:
			shape.Dims = append(shape.Dims, proto.Dim{Size: new(int64(size))})
		case string:
			shape.Dims = append(shape.Dims, proto.Dim{Symbol: size})
		}
	}
	t := &proto.TensorType{DataType: proto.DataTypeOf(dtype), Shape: shape}
	return proto.Value{Name: name, Type: proto.Type{Tensor: t}}
}

// nodeOf returns the node of a text such as "y = Add x w".
func nodeOf(text string, attributes ...proto.Attribute) proto.Node {
	outputs, call, _ := strings.Cut(text, "=")
	words := strings.Fields(call)
	return proto.Node{Outputs: strings.Fields(outputs), Op: words[0], Inputs: words[1:], Attributes: attributes}
}

func intAttribute(name string, v int64) proto.Attribute {
	return proto.Attribute{Name: name, Kind: proto.Int, Int: &v}
}

// smallModel computes y = relu(x wᵀ + b), which is [8 0 14] for x = [1 2].
func smallModel() *proto.Model {
	return &proto.Model{
		Opsets:   []proto.Opset{{Version: 18}},
		Metadata: []proto.Entry{{Key: "author", Value: "someone"}},
		Graph: &proto.Graph{
			Inputs:  []proto.Value{portOf("x", tensor.F32, "batch", 2)},
			Outputs: []proto.Value{portOf("y", tensor.F32, "batch", 3)},
			Initializers: []proto.Tensor{
				proto.TensorOf("w", tensor.Of([]float32{1, 2, -3, -4, 5, 6}, 3, 2)),
				{Name: "b", DataType: 1, Dims: []int64{3}, Floats: []float32{3, 0, -3}},
			},
			Nodes: []proto.Node{nodeOf("h = Gemm x w b", intAttribute("transB", 1)), nodeOf("y = Relu h")},
		},
	}
}

func bytesOf(m *proto.Model) []byte {
	pieces, _ := proto.Encode(m)
	return bytes.Join(pieces, nil)
}

func readIn(dir string, m *proto.Model) (*Model, error) {
	return ReadFile(testkit.WriteFile(filepath.Join(dir, "model.onnx"), bytesOf(m)))
}

func wantOutput[T tensor.Element](t *testing.T, m *Model, x tensor.Tensor, want ...T) {
	t.Helper()
	runner := testkit.Must(m.Net.Runner(nn.PlanConfig{Threads: 1}))
	defer runner.Close()
	y := testkit.Must(runner.Run(map[string]tensor.Tensor{"x": x}))["y"]
	if got := testkit.Must(tensor.Values[T](y)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantSmallModel(t *testing.T, m *Model) {
	t.Helper()
	wantOutput[float32](t, m, tensor.Of([]float32{1, 2}, 1, 2), 8, 0, 14)
}

func weightNames(m *Model) string {
	return strings.Join(slices.Sorted(maps.Keys(testkit.Must(m.Net.Weights()))), " ")
}

func TestReadFile(t *testing.T) {
	m := testkit.Must(readIn(t.TempDir(), smallModel()))
	wantSmallModel(t, m)
	const want = "{[{x float32 [-1 2] [batch ]}] [{y float32 [-1 3] [batch ]}] true} b w map[author:someone]"
	if got := fmt.Sprint(m.Net.Signature(), " ", weightNames(m), " ", m.Metadata); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHalfFloatsAreWidenedInside(t *testing.T) {
	halves := func(values ...float32) (all []tensor.Float16) {
		for _, v := range values {
			all = append(all, tensor.ToFloat16(v))
		}
		return all
	}
	file := smallModel()
	file.Graph.Inputs[0], file.Graph.Outputs[0] = portOf("x", tensor.F16, 1, 2), portOf("y", tensor.F16, 1, 3)
	file.Graph.Initializers = []proto.Tensor{
		proto.TensorOf("w", tensor.Of(halves(1, 2, -3, -4, 5, 6), 3, 2)),
		proto.TensorOf("b", tensor.Of(halves(3, 0, -3))),
	}
	wantOutput(t, testkit.Must(readIn(t.TempDir(), file)), tensor.Of(halves(1, 2), 1, 2), halves(8, 0, 14)...)
}

func TestWhatDecidesAShapeIsNoWeight(t *testing.T) {
	file := smallModel()
	g := file.Graph
	g.Initializers = append(g.Initializers,
		proto.TensorOf("sizes", tensor.Of([]float32{-1, 3})), proto.TensorOf("unused", tensor.Of([]float32{1, 2})))
	g.Nodes = append(g.Nodes[:1],
		nodeOf("shape = Cast sizes", intAttribute("to", 7)), nodeOf("same = Reshape h shape"), nodeOf("y = Relu same"))
	m := testkit.Must(readIn(t.TempDir(), file))
	wantSmallModel(t, m)
	if got := weightNames(m); got != "b w" {
		t.Errorf("the weights are %s", got)
	}
}

func TestDeclaredOutputSizesOnlyDescribe(t *testing.T) {
	file := smallModel()
	file.Graph.Inputs[0], file.Graph.Outputs[0] = portOf("x", tensor.F32, "batch", "n"), portOf("y", tensor.F32, 1, 7)
	file.Graph.Nodes = []proto.Node{nodeOf("y = Neg x")}
	m := testkit.Must(readIn(t.TempDir(), file))
	if got := m.Net.Signature().Outputs[0].Shape; !slices.Equal(got, []int{-1, 7}) {
		t.Errorf("the output is described as %v", got)
	}
	wantOutput[float32](t, m, tensor.Of([]float32{1, 2, 3, 4}, 2, 2), -1, -2, -3, -4)

	fixed := testkit.Must(m.Net.WithInput([]int{9}))
	if got := fixed.Output(); !slices.Equal(got, []int{9}) {
		t.Errorf("rows of 9 are said to give %v", got)
	}
	plan := testkit.Must(fixed.Inference(nn.PlanConfig{}))
	defer plan.Close()
	testkit.WantError(t, plan.Run(make([]float32, 7), make([]float32, 9)), "there is room for 7")
}

func TestRefusals(t *testing.T) {
	last := func(nodes ...proto.Node) func(*proto.Model) {
		return func(m *proto.Model) { m.Graph.Nodes = append(m.Graph.Nodes[:1], nodes...) }
	}
	graphOf := func(name string, g proto.Graph) proto.Attribute {
		return proto.Attribute{Name: name, Kind: proto.GraphKind, Graph: &g}
	}
	huge := proto.Attribute{Name: "value_ints", Kind: proto.Ints, Ints: []int64{1 << 20, 1 << 20}}
	for want, change := range map[string]func(m *proto.Model){
		"these operators are not supported: Det, LSTM, com.example.Relu": last(
			nodeOf("a = LSTM h"), nodeOf("b = LSTM h"), proto.Node{Domain: "com.example", Op: "Relu"},
			nodeOf("y = If h", graphOf("then_branch", proto.Graph{Nodes: []proto.Node{nodeOf("z = Det h")}}))),
		`node "y" (Relu): these attributes are not supported: ["leak"]`: last(
			nodeOf("y = Relu h", intAttribute("leak", 1))),

		`input 1, "b", is not supported`:      last(nodeOf("y = Relu h b")),
		"keepdims is 2":                       last(nodeOf("y = ReduceMax h", intAttribute("keepdims", 2))),
		"alpha is of type":                    last(nodeOf("y = Elu h", intAttribute("alpha", 1))),
		`"y" is read before anything defines`: last(nodeOf("y = Relu y")),
		`two values are named "h"`:            last(nodeOf("h = Relu h")),
		"do not broadcast":                    last(nodeOf("y = Add h x")),
		"declared as float32":                 last(nodeOf("y = IsNaN h")),
		"is a sequence":                       last(nodeOf("s = SequenceConstruct h"), nodeOf("y = Shape s")),

		"the opset is 99":             func(m *proto.Model) { m.Opsets[0].Version = 99 },
		"lacks a graph":               func(m *proto.Model) { m.Graph = nil },
		"has no outputs":              func(m *proto.Model) { m.Graph.Outputs = nil },
		"declares its axes":           func(m *proto.Model) { m.Graph.Inputs[0].Type.Tensor.Shape = nil },
		"type string is not":          func(m *proto.Model) { m.Graph.Inputs[0].Type.Tensor.DataType = 8 },
		"shape [-3 2] is negative":    func(m *proto.Model) { m.Graph.Initializers[0].Dims[0] = -3 },
		"takes 8796093022208 bytes":   func(m *proto.Model) { m.Graph.Initializers[0].Dims[0] = 1 << 40 },
		"shape [1099511627776 2]":     func(m *proto.Model) { m.Graph.Inputs[0] = portOf("x", tensor.F32, 1<<40, 2) },
		"shape [1048576 1048576]":     last(nodeOf("s = Constant", huge), nodeOf("y = ConstantOfShape s")),
		"functions and branches are ": func(m *proto.Model) { callsItself(m, 1) },
		"the graph is too large":      func(m *proto.Model) { callsItself(m, 40) },

		`"b" is an input that was left out`: func(m *proto.Model) {
			m.Functions = []proto.Function{{Name: "F", Inputs: []string{"a", "b"}, Outputs: []string{"b"}}}
			m.Graph.Nodes[1] = nodeOf("y = F h")
		},
	} {
		file := smallModel()
		change(file)
		testkit.WantError(t, testkit.Err(readIn(t.TempDir(), file)), "model.onnx: ", want)
	}
}

// callsItself makes a model of n functions, each of which calls the next twice. A lone one calls itself.
func callsItself(m *proto.Model, n int) {
	for i := range n {
		next := fmt.Sprint("F", min(i+1, n-1))
		if n > 1 && i == n-1 {
			next = "Identity"
		}
		m.Functions = append(m.Functions, proto.Function{
			Name: fmt.Sprint("F", i), Inputs: []string{"x"}, Outputs: []string{"z"},
			Nodes: []proto.Node{nodeOf("y = " + next + " x"), nodeOf("z = " + next + " y")},
		})
	}
	m.Graph.Nodes[1] = nodeOf("y = F0 h")
}

func TestDamagedFilesAreRefused(t *testing.T) {
	dir, file := t.TempDir(), smallModel()
	file.Metadata = nil // without which the file is whole
	whole := bytesOf(file)
	for size := range len(whole) {
		_, err := ReadFile(testkit.WriteFile(filepath.Join(dir, "cut.onnx"), whole[:size]))
		testkit.WantError(t, err, "cut.onnx: not an ONNX file, or a damaged one")
	}
	testkit.WantError(t, testkit.Err(ReadFile(dir)), "not a regular file")

	for range 30 {
		file.Graph = &proto.Graph{Nodes: []proto.Node{nodeOf("y = If x", proto.Attribute{Graph: file.Graph})}}
	}
	testkit.WantError(t, testkit.Err(readIn(dir, file)), "nested over 64 deep")
}

func TestExternalData(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "model")
	data := append([]byte("odd"), smallModel().Graph.Initializers[0].Raw...)
	secret := testkit.WriteFile(filepath.Join(root, "secret"), data)
	testkit.WriteFile(filepath.Join(dir, "below", "data"), data)
	for link, target := range map[string]string{"inner": "below/data", "outer": secret, "up": root} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	external := func(location, offset, length string) *proto.Model {
		m := smallModel()
		w := &m.Graph.Initializers[0]
		w.Raw, w.Location = nil, proto.LocationExternal
		w.External = []proto.Entry{
			{Key: "location", Value: location}, {Key: "offset", Value: offset}, {Key: "length", Value: length},
		}
		return m
	}
	wantSmallModel(t, testkit.Must(readIn(dir, external("below/data", "3", "24"))))
	wantSmallModel(t, testkit.Must(readIn(dir, external("inner", "3", ""))))

	for _, location := range []string{secret, "../secret", "below/../../secret", "outer", "up/secret", ""} {
		_, err := readIn(dir, external(location, "3", ""))
		testkit.WantError(t, err, `tensor "w"`, "outside the model's folder")
	}
	terabytes, shared := external("inner", "3", ""), external("inner", "3", "")
	terabytes.Graph.Initializers[0].Dims[0] = 1 << 40
	b := &shared.Graph.Initializers[1]
	b.Location, b.External = proto.LocationExternal, shared.Graph.Initializers[0].External
	for want, m := range map[string]*proto.Model{
		"absent":                          external("absent", "3", ""),
		"not a regular file":              external("below", "3", ""),
		`the offset is "-1"`:              external("inner", "-1", ""),
		`the length is "25"`:              external("inner", "3", "25"),
		"from offset 4, in a file of 27":  external("inner", "4", ""),
		"from offset 9223372036854775807": external("inner", "9223372036854775807", ""),
		"expected 8796093022208 bytes":    terabytes,
		"overlap":                         shared,
	} {
		testkit.WantError(t, testkit.Err(readIn(dir, m)), want)
	}

	// Hugging Face's cache links both files to blobs. A blob that leads elsewhere is still outside.
	snapshot := filepath.Join(root, "snapshots", "main")
	testkit.OK(os.MkdirAll(snapshot, 0o777))
	testkit.WriteFile(filepath.Join(root, "blobs", "1"), bytesOf(external("data", "3", "")))
	blob := testkit.WriteFile(filepath.Join(root, "blobs", "2"), data)
	testkit.OK(os.Symlink("../../blobs/1", filepath.Join(snapshot, "model.onnx")))
	testkit.OK(os.Symlink("../../blobs/2", filepath.Join(snapshot, "data")))
	wantSmallModel(t, testkit.Must(ReadFile(filepath.Join(snapshot, "model.onnx"))))
	testkit.OK(os.Remove(blob))
	testkit.OK(os.Symlink(secret, blob))
	testkit.WantError(t, testkit.Err(ReadFile(filepath.Join(snapshot, "model.onnx"))), "outside the model's folder")
}

// The bytes of a large file are unmapped once it is read, so anything that still shared them would crash.
func TestNothingSharesTheFilesBytes(t *testing.T) {
	const n = 1 << 21
	ints, floats := make([]int32, n), make([]float32, n)
	ints[n-1], floats[n-1] = 5, 2
	file := smallModel()
	file.Graph = &proto.Graph{
		Inputs: []proto.Value{portOf("x", tensor.I64, 1)}, Outputs: []proto.Value{portOf("y", tensor.F32, 1)},
		Initializers: []proto.Tensor{
			proto.TensorOf("ints", tensor.Of(ints)), proto.TensorOf("floats", tensor.Of(floats)),
		},
		Nodes: []proto.Node{
			nodeOf("i = Gather ints x"), nodeOf("f = Gather floats x"),
			nodeOf("g = CastLike i f"), nodeOf("y = Add f g"),
		},
	}
	wantOutput[float32](t, testkit.Must(readIn(t.TempDir(), file)), tensor.Of([]int64{-1}), 7)
}

// standardOperators returns the names of the operators of ONNX's own domains.
func standardOperators() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(operators)), func(name string) bool {
		return strings.Contains(strings.TrimPrefix(name, "ai.onnx.ml."), ".")
	})
}

func TestTheManualListsTheOperators(t *testing.T) {
	_, section, _ := strings.Cut(string(testkit.Must(os.ReadFile("../docs/reference/onnx.md"))), "## Operators\n")
	section, _, _ = strings.Cut(section, "\n#")
	var listed, known []string
	for _, row := range regexp.MustCompile(`(?m)^\| .+ \| (.+) \|$`).FindAllStringSubmatch(section, -1)[1:] {
		listed = append(listed, strings.Split(row[1], ", ")...)
	}
	for _, name := range standardOperators() {
		known = append(known, strings.TrimPrefix(name, "ai.onnx.ml."))
	}
	slices.Sort(listed)
	slices.Sort(known)
	if !slices.Equal(listed, known) {
		t.Errorf("the manual lists\n%v\nand the operators are\n%v", listed, known)
	}
}
