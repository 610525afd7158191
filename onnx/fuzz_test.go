package onnx

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A drawer draws small models, most of which are not valid.
type drawer struct{ *rand.Rand }

func pick[T any](d drawer, options ...T) T { return options[d.IntN(len(options))] }

func (d drawer) int() int64 {
	if d.IntN(40) == 0 {
		return pick[int64](d, math.MinInt64, math.MaxInt64, 1<<31, -7, 1000)
	}
	return pick[int64](d, -2, -1, 0, 0, 1, 1, 1, 2, 2, 3)
}

func (d drawer) ints(n int) (ints []int64) {
	for range n {
		ints = append(ints, d.int())
	}
	return ints
}

func (d drawer) tensor(dtype tensor.DType, shape []int) tensor.Tensor {
	t := tensor.Of(d.ints(graph.Size(shape)))
	if dtype == tensor.F32 {
		values := make([]float32, graph.Size(shape))
		for i := range values {
			values[i] = float32(d.IntN(17)-6) / 4
		}
		t = tensor.Of(values)
	}
	cast := graph.Node{Op: graph.Cast, Attr: dtype, DType: dtype, Shape: shape}
	return testkit.Must(cast.Eval([]tensor.Tensor{t}))
}

// attributes returns some of all the attributes that operators have, for inputs of a rank.
func (d drawer) attributes(rank int) (all []proto.Attribute) {
	add := func(names string, draw func() proto.Attribute) {
		for name := range strings.FieldsSeq(names) {
			if d.IntN(2) == 0 {
				a := draw()
				a.Name = name
				all = append(all, a)
			}
		}
	}
	ints := func(n int) proto.Attribute { return proto.Attribute{Kind: proto.Ints, Ints: d.ints(max(n, 0))} }
	text := func(options string) func() proto.Attribute {
		return func() proto.Attribute {
			return proto.Attribute{Kind: proto.String, String: new(pick(d, strings.Fields(options)...))}
		}
	}
	add(`axis batch_dims blocksize dtype end group ignore_index k kv_num_heads num_groups num_heads num_outputs p
		q_num_heads qk_matmul_output_mode rotary_embedding_dim size start targets to value_int`,
		func() proto.Attribute { return intAttribute("", d.int()) })
	add(`allowzero antialias ceil_mode count_include_pad exclude_outside exclusive fmod interleaved is_causal keepdims
		largest new_axis noop_with_empty_axes reverse select_last_index transA transB upper`,
		func() proto.Attribute { return intAttribute("", d.Int64N(2)) })
	add("alpha beta epsilon softcap", func() proto.Attribute {
		return proto.Attribute{Kind: proto.Float, Float: new(float32(d.int()) / 2)}
	})
	add("coefficients imputed_value_floats intercepts offset scale scales", func() proto.Attribute {
		return proto.Attribute{Kind: proto.Floats, Floats: []float32{1, 2, 0.5, 1}[d.IntN(5):]}
	})
	add("dilations kernel_shape output_padding output_shape strides", func() proto.Attribute { return ints(rank - 2) })
	add("axes classlabels_ints split", func() proto.Attribute { return ints(d.IntN(3)) })
	add("pads", func() proto.Attribute { return ints(2 * (rank - 2)) })
	add("perm", func() proto.Attribute { return ints(rank) })
	add("auto_pad", text("NOTSET NOTSET SAME_UPPER SAME_LOWER"))
	add("coordinate_transformation_mode", text("align_corners asymmetric tf_crop_and_resize"))
	add("direction", text("LEFT RIGHT"))
	add("equation", text("ij,jk ...i,...i->... ii ab->ba ...a...->. i,i,i-> , ->...  a...b,b->...a"))
	add("mode", text("linear cubic reflect edge wrap CRD"))
	add("reduction", text("none sum add max"))
	return all
}

// model returns a model of one operator, and inputs for it.
func (d drawer) model(operator string) (*proto.Model, map[string]tensor.Tensor) {
	rank := d.IntN(5)
	usual := pick(d, tensor.F32, tensor.F32, tensor.F32, tensor.F64, tensor.I64, tensor.U8, tensor.Bool)
	sizes := []int{pick(d, 1, 2, 3), pick(d, 1, 2, 2, 4, 9), pick(d, 1, 2, 3, 4), pick(d, 0, 1, 2, 2, 4, 5)}
	n := proto.Node{Op: operator, Outputs: []string{"y", "z"}[:1+d.IntN(4)/3], Attributes: d.attributes(rank)}
	if name, ok := strings.CutPrefix(operator, "ai.onnx.ml."); ok {
		n.Op, n.Domain = name, "ai.onnx.ml"
	}
	g, inputs := &proto.Graph{}, map[string]tensor.Tensor{}
	for i := range 1 + d.IntN(7) {
		name, dtype, shape := fmt.Sprint("x", i), usual, sizes[:rank]
		if i > 0 {
			dtype = pick(d, usual, usual, tensor.I64)
			tail := shape[d.IntN(rank+1):]
			shape = pick(d, shape, shape, tail, sizes[1:2], nil, []int{1}, []int{rank}, []int{2 * rank})
		}
		n.Inputs = append(n.Inputs, name)
		switch t := d.tensor(dtype, shape); {
		case i > 0 && d.IntN(8) == 0:
			n.Inputs[i] = ""
		case i > 0 && d.IntN(2) == 0:
			g.Initializers = append(g.Initializers, proto.TensorOf(name, t))
		default:
			var declared []any
			for _, size := range shape {
				declared = append(declared, pick[any](d, size, size, ""))
			}
			g.Inputs, inputs[name] = append(g.Inputs, portOf(name, dtype, declared...)), t
		}
	}
	g.Nodes = []proto.Node{n}
	for _, name := range n.Outputs {
		g.Outputs = append(g.Outputs, proto.Value{Name: name})
	}
	return &proto.Model{Graph: g, Opsets: []proto.Opset{{Version: pick[int64](d, 9, 12, 18, newestOpset)}}}, inputs
}

// readDrawn reads a drawn model, once it has dropped the attributes and inputs that the operator does not have.
func readDrawn(m *proto.Model) (*Model, error) {
	for n := &m.Graph.Nodes[0]; ; {
		read, err := newFiles("").decode(bytesOf(m), (*proto.Tensor).Value)
		if err == nil || !strings.Contains(err.Error(), "not supported") {
			return read, err
		}
		before := len(n.Attributes) + len(n.Inputs)
		n.Attributes = slices.DeleteFunc(n.Attributes, func(a proto.Attribute) bool {
			return strings.Contains(err.Error(), `"`+a.Name+`"`)
		})
		if strings.Contains(err.Error(), `"x`) {
			n.Inputs = n.Inputs[:len(n.Inputs)-1]
		}
		if len(n.Attributes)+len(n.Inputs) == before {
			return nil, err
		}
	}
}

// runLimited runs a model within a megabyte.
func runLimited(m *Model, inputs map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	runner := testkit.Must(m.Net.Runner(nn.PlanConfig{Threads: 1, MaxBatch: 2, MaxBytes: 1 << 20}))
	defer runner.Close()
	return runner.Run(inputs)
}

// tryOperator draws a model, which must not panic. If it runs, it must give what the plain evaluations do.
func tryOperator(t *testing.T, operator string, seed uint64) (ran bool) {
	defer func() {
		if r := recover(); r != nil {
			t.Logf("%s with seed %d", operator, seed)
			panic(r)
		}
	}()
	file, inputs := drawer{rand.New(rand.NewPCG(seed, 0))}.model(operator)
	m, err := readDrawn(file)
	if err != nil {
		return false
	}
	got, err := runLimited(m, inputs)
	if err != nil {
		return false
	}
	want, err := link.Graph(m.Net).Run(inputs, testkit.Must(m.Net.Weights()))
	if err != nil || !maps.EqualFunc(got, want, nearlyEqual) {
		t.Errorf("%s with seed %d: got %v, want %v or other elements (%v)", operator, seed, got, want, err)
	}
	return true
}

// nearlyEqual compares tensors wherever the second is finite.
func nearlyEqual(a, b tensor.Tensor) bool {
	x, _ := tensor.Values[float32](a)
	y, err := tensor.Values[float32](b)
	if a.String() != b.String() || err != nil {
		return a.String() == b.String() && bytes.Equal(a.Bytes(), b.Bytes())
	}
	return slices.EqualFunc(x, y, func(x, y float32) bool {
		size := math.Abs(float64(y))
		return !(size < math.MaxFloat32) || math.Abs(float64(x-y)) <= 1e-4*(1+size)
	})
}

func TestRandomOperators(t *testing.T) {
	ran := 0
	for _, operator := range standardOperators() {
		for seed := range uint64(20) {
			if tryOperator(t, operator, seed) {
				ran++
			}
		}
	}
	if ran < 600 {
		t.Errorf("only %d of the models ran", ran)
	}
}

func FuzzOperator(f *testing.F) {
	names := standardOperators()
	f.Add(uint8(0), uint64(0))
	f.Fuzz(func(t *testing.T, operator uint8, seed uint64) { tryOperator(t, names[int(operator)%len(names)], seed) })
}

// FuzzRead reads any bytes, and runs them if they are a model with small inputs. Neither may panic.
func FuzzRead(f *testing.F) {
	functions := smallModel()
	callsItself(functions, 3)
	f.Add(bytesOf(functions))
	for _, operator := range standardOperators() {
		for seed := range uint64(20) {
			m, _ := drawer{rand.New(rand.NewPCG(seed, 1))}.model(operator)
			if _, err := readDrawn(m); err == nil {
				f.Add(bytesOf(m))
				break
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := newFiles("").decode(bytes.Clone(data), (*proto.Tensor).Value)
		if err != nil {
			return
		}
		d, inputs := drawer{rand.New(rand.NewPCG(0, 0))}, map[string]tensor.Tensor{}
		for _, port := range m.Net.Signature().Inputs {
			shape := slices.Clone(port.Shape)
			for i := range shape {
				if shape[i] == graph.Unknown {
					shape[i] = 1 + i%2
				}
			}
			if graph.Size(shape) > 1<<12 {
				return
			}
			inputs[port.Name] = d.tensor(port.DType, shape)
		}
		outputs, err := runLimited(m, inputs)
		if err == nil && len(outputs) != len(m.Net.Signature().Outputs) {
			t.Errorf("got the outputs %v for the signature %v", outputs, m.Net.Signature())
		}
	})
}
