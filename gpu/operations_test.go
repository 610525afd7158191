package gpu

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

type node = *graph.Node

// A sketch draws a graph that takes images x of [batch, 4, 5, 6], and ids of [batch, tokens].
type sketch struct {
	graph.Builder
	x, ids  node
	weights tensors
}

func normals(name string, shape ...int) tensor.Tensor {
	r, values := mix.Rand(0, name), make([]float32, graph.Size(shape))
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return tensor.Of(values, shape...)
}

func (s *sketch) weight(shape ...int) node {
	name := fmt.Sprint("w", len(s.weights))
	s.weights[name] = normals(name, shape...)
	return s.Param(&graph.Param{Name: name, Shape: shape})
}

func (s *sketch) op(op graph.Op, in ...node) node { return s.Add(op, nil, in...) }

func (s *sketch) number(x float32) node { return s.Const(tensor.Scalar(x)) }

// netOf returns a net with the outputs that draw gives, on a device.
func netOf(d nn.Device, draw func(*sketch) []node) *nn.Net {
	s := &sketch{weights: tensors{}}
	s.x = s.Input("x", tensor.F32, []int{graph.Unknown, 4, 5, 6}, []string{"batch", "", "", ""})
	s.ids = s.Input("ids", tensor.I64, []int{graph.Unknown, graph.Unknown}, []string{"batch", "tokens"})
	for i, n := range draw(s) {
		s.Output(fmt.Sprint(i, " ", n.Op), n, nil)
	}
	OK(s.Err)
	return moved(Must(link.NewNet(&s.Graph, s.weights)).(*nn.Net), d)
}

func runnerOf(t *testing.T, d nn.Device, draw func(*sketch) []node) *nn.Runner {
	r := Must(netOf(d, draw).Runner(nn.PlanConfig{MaxBatch: 4}))
	t.Cleanup(r.Close)
	return r
}

// inputsOf returns three rows, which leave one of a plan empty.
func inputsOf(ids ...int64) tensors {
	return tensors{"x": normals("x", 3, 4, 5, 6), "ids": tensor.Of(ids, 3, len(ids)/3)}
}

func window(size, stride, dilation, before, after []int) graph.Window {
	return graph.Window{Size: size, Stride: stride, Dilation: dilation, Before: before, After: after, Groups: 1}
}

var drawings = map[string]func(s *sketch) []node{
	"each element": func(s *sketch) (all []node) {
		for _, op := range []graph.Op{
			graph.Neg, graph.Abs, graph.Floor, graph.Ceil, graph.Exp, graph.Sin, graph.Cos, graph.Erf, graph.Sign,
			graph.HardSigmoid, graph.HardSwish, graph.GELUTanh,
		} {
			all = append(all, s.op(op, s.op(graph.Mul, s.x, s.number(2))))
		}
		positive := s.op(graph.Exp, s.x)
		return append(all, s.op(graph.Log, positive), s.op(graph.Sqrt, positive), s.op(graph.Pow, positive, s.weight(6)),
			s.Add(graph.Clip, graph.Bounds{Min: -0.5, Max: 1}, s.x), s.x, positive, positive)
	},
	"pairs": func(s *sketch) (all []node) {
		for _, op := range []graph.Op{graph.Sub, graph.Div, graph.Min, graph.Max} {
			all = append(all, s.op(op, s.weight(4, 1, 6), s.x))
		}
		less, small := s.op(graph.Less, s.x, s.weight(6)), s.op(graph.LessEqual, s.x, s.number(0))
		two := s.Const(tensor.Scalar(int64(2)))
		return append(all, s.op(graph.And, less, small), s.op(graph.Or, less, small), s.op(graph.Xor, less, small),
			s.op(graph.Where, s.op(graph.Not, less), s.x, s.number(-9)), s.Add(graph.Cast, tensor.F32, less),
			s.op(graph.Equal, s.ids, two), s.op(graph.Mul, s.ids, two), s.Add(graph.Cast, tensor.Bool, s.ids),
			s.Add(graph.Cast, tensor.I32, s.x))
	},
	"moves": func(s *sketch) []node {
		return []node{
			s.Add(graph.Gather, 0, s.weight(7, 3), s.ids),
			s.Add(graph.Gather, 2, s.x, s.Ints(4, -2, 0)),
			s.Add(graph.GatherND, 0, s.weight(7, 8, 2), s.Add(graph.Reshape, false, s.ids, s.Ints(0, 2))),
			s.Add(graph.Transpose, []int{0, 3, 1, 2}, s.x),
			s.op(graph.Slice, s.x, s.Ints(1, 1), s.Ints(3, 6), s.Ints(1, 3), s.Ints(1, 2)),
			s.Add(graph.Pad, "constant", s.x, s.Ints(1, -1, 0, 2), s.number(7), s.Ints(2, 3)),
			s.Add(graph.Concat, 2, s.x, s.op(graph.Expand, s.weight(6), s.op(graph.Shape, s.x))),
		}
	},
	"copies":                  copies,
	"indices":                 indices,
	"transposed convolutions": transposedConvs,
	"extremes": func(s *sketch) []node {
		y := s.op(graph.Sin, s.x)
		return []node{
			s.Add(graph.ScatterElements, graph.Scatter{Axis: 1, Combine: graph.Min}, s.x, s.places(), y),
			s.Add(graph.ScatterElements, graph.Scatter{Axis: -1, Combine: graph.Max}, s.x, s.places(), y),
		}
	},
	"across rows": func(s *sketch) []node {
		return []node{
			s.Add(graph.ScatterND, graph.Scatter{}, s.x, s.Const(tensor.Of([]int64{1, -1}, 1, 2)), s.weight(1, 5, 6)),
			s.Add(graph.Gather, 1, s.weight(2, 7, 3), s.ids), s.Add(graph.Softmax, 0, s.x), s.weight(2),
			s.Add(graph.GatherND, 0, s.x, s.Const(tensor.Of([]int64{0, 3, -1, 2, 1, 2}, 2, 3))),
		}
	},
	"reductions": func(s *sketch) (all []node) {
		for i, op := range []graph.Op{graph.ReduceSum, graph.ReduceMean, graph.ReduceMin, graph.ReduceMax} {
			all = append(all, s.Add(op, i%2 == 0, s.x, s.Ints(-1, 1)))
		}
		return append(all, s.Add(graph.CumSum, graph.Scan{Exclusive: true}, s.x, s.Const(tensor.Scalar(int64(-2)))),
			s.Add(graph.CumSum, graph.Scan{Reverse: true}, s.ids, s.Const(tensor.Scalar(int64(1)))),
			s.Add(graph.CumSum, graph.Scan{Exclusive: true, Reverse: true}, s.x, s.Const(tensor.Scalar(int64(3)))),
			s.Add(graph.LogSoftmax, -2, s.x), s.Add(graph.LayerNorm, graph.Norm{Axis: -2}, s.x, s.weight(6)))
	},
	"products": func(s *sketch) []node {
		y := s.op(graph.Tanh, s.x)
		linear := s.op(graph.Mul, s.op(graph.Linear, s.x, s.weight(6, 6), s.weight(6)), s.weight(6))
		return []node{
			s.op(graph.HardSwish, s.op(graph.Add, linear, y)),
			s.op(graph.MatMul, s.x, s.Add(graph.Transpose, []int{0, 1, 3, 2}, y)),
			s.op(graph.MatMul, s.weight(4, 2, 5), s.x),
			s.op(graph.MatMul, s.weight(5), s.x),
			s.op(graph.MatMul, s.x, s.weight(6)),
			s.Add(graph.Attention, 0.4, s.x, y, s.op(graph.Sin, y), s.weight(5)),
			s.Add(graph.Attention, 1.0, y, s.x, s.x, s.op(graph.Log, s.Const(tensor.Of([]float32{1, 0, 1, 0, 1}, 5, 1)))),
		}
	},
	"windows": func(s *sketch) []node {
		uneven := window([]int{3, 2}, []int{2, 1}, []int{1, 2}, []int{1, 0}, []int{0, 1})
		ceil := window([]int{2, 3}, []int{2, 2}, []int{1, 1}, []int{0, 0}, []int{0, 0})
		ceil.Ceil = true
		line := s.Add(graph.Reshape, false, s.x, s.Ints(0, 4, 30))
		cubic := graph.Sampling{Mode: "cubic", Coordinates: "half_pixel", CubicA: -0.75, Axes: []int{2, 3}}
		nearest := graph.Sampling{Mode: "nearest", Coordinates: "asymmetric", Rounding: "floor"}
		return []node{
			s.Add(graph.Conv, uneven, s.x, s.weight(9, 4, 3, 2), s.weight(9)),
			s.Add(graph.Conv, window([]int{3}, []int{2}, []int{1}, []int{2}, []int{0}), line, s.weight(2, 4, 3)),
			s.Add(graph.MaxPool, uneven, s.x), s.Add(graph.MaxPool, ceil, s.x),
			s.Add(graph.AvgPool, uneven, s.x), s.Add(graph.AvgPool, ceil, s.x),
			s.Add(graph.Resize, cubic, s.x, s.Ints(3, 8)),
			s.Add(graph.Resize, nearest, s.x, s.Const(tensor.Of([]float32{1, 1, 2, 1.5}))),
		}
	},
}

func TestEveryOperationMatchesTheCPU(t *testing.T) {
	g, inputs := newGauge(t), inputsOf(0, 6, -1, 2, -7, 3)
	for name, draw := range drawings {
		got, err := runnerOf(t, device(), draw).Run(inputs)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for output, want := range Must(runnerOf(t, nil, draw).Run(inputs)) {
			where := name + ", " + output
			if values, err := tensor.Values[float32](want); err == nil && slices.Equal(got[output].Shape(), want.Shape()) {
				g.values("outputs", where, Must(tensor.Values[float32](got[output])), values, 0)
			} else if !reflect.DeepEqual(got[output], want) {
				t.Errorf("%s: found %v, % x", where, got[output], got[output].Bytes())
			}
		}
	}
}

func TestAnIndexOutOfRangeIsTheInputsFault(t *testing.T) {
	r := runnerOf(t, device(), func(s *sketch) []node {
		shifted := s.op(graph.Sub, s.ids, s.Const(tensor.Scalar(int64(10)))) // out of range in the row of padding
		return []node{s.Add(graph.Gather, 0, s.weight(7, 3), shifted)}
	})
	for last, valid := range map[int64]bool{2: false, 3: true, 16: true, 17: false} {
		if _, err := r.Run(inputsOf(10, 10, last)); valid != (err == nil) || !valid && !errors.Is(err, nn.ErrInput) {
			t.Errorf("the index %d gave %v", last-10, err)
		}
	}
}

func TestAllThatIsMissingIsNamedAtOnce(t *testing.T) {
	r := runnerOf(t, device(), func(s *sketch) []node {
		return []node{
			s.op(graph.Atan, s.op(graph.Tan, s.x)),
			s.op(graph.Div, s.ids, s.ids),
			s.Add(graph.ScatterElements, graph.Scatter{Axis: 1, Combine: graph.Mul}, s.x, s.places(), s.x),
			s.Add(graph.Cast, tensor.F64, s.x),
		}
	})
	WantError(t, Err(r.Run(inputsOf(1, 2, 3))),
		"lacks Atan, Div of int64, ScatterElements that multiplies, Tan, values of float64")
}

func TestQuantizedModelIsRefused(t *testing.T) {
	r := runnerOf(t, device(), func(s *sketch) []node {
		scale, zero := s.number(1), s.Const(tensor.Scalar[uint8](0))
		x := s.op(graph.Dequantize, s.op(graph.Quantize, s.x, scale, zero), scale, zero)
		last := s.x.Shape[len(s.x.Shape)-1]
		weight := s.op(graph.Dequantize, s.Const(tensor.Of(make([]uint8, last), 1, last)), scale, zero)
		return []node{s.op(graph.Linear, x, weight)}
	})
	WantError(t, Err(r.Run(inputsOf(1, 2, 3))), "only the CPU runs this model", "Linear in 8 bits")
}

// More shapes than a model keeps idle programs for, and then the first again.
func TestProgramsComeAndGo(t *testing.T) {
	r := runnerOf(t, device(), func(s *sketch) []node { return []node{s.op(graph.Add, s.ids, s.ids)} })
	for i := range 42 {
		ids := slices.Repeat([]int64{int64(i)}, 3*(1+i%40))
		if sums := Must(tensor.Values[int64](Must(r.Run(inputsOf(ids...)))["0 Add"])); sums[len(ids)-1] != int64(2*i) {
			t.Fatalf("run %d gave %v", i, sums)
		}
	}
}
