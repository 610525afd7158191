package passes_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A sketch builds graphs, as an exporter would, on two inputs: x, of floats [B 2 3], and ids, of 0s and 1s [B 3].
type sketch struct {
	graph.Builder
	x, ids  *graph.Node
	weights map[string]tensor.Tensor
	rng     *rand.Rand
}

func newSketch(seed int) *sketch {
	s := &sketch{weights: map[string]tensor.Tensor{}, rng: rand.New(rand.NewPCG(uint64(seed), 0))}
	s.x = s.Input("x", tensor.F32, []int{graph.Unknown, 2, 3}, nil)
	s.ids = s.Input("ids", tensor.I64, []int{graph.Unknown, 3}, nil)
	return s
}

// ending returns the graph that has one output, y.
func (s *sketch) ending(y *graph.Node) *graph.Graph {
	g := s.Graph
	g.Nodes, g.Outputs = slices.Clone(g.Nodes), []graph.Port{{Name: "y", Node: y}}
	g.Prune()
	return &g
}

func (s *sketch) floats(shape ...int) tensor.Tensor {
	values := make([]float32, graph.Size(shape))
	for i := range values {
		values[i] = float32(s.rng.NormFloat64())
	}
	return Must(tensor.FromBytes(tensor.F32, shape, tensor.Of(values).Bytes()))
}

func (s *sketch) inputs(batch int) map[string]tensor.Tensor {
	ids := make([]int64, batch*3)
	for i := range ids {
		ids[i] = s.rng.Int64N(2)
	}
	return map[string]tensor.Tensor{"x": s.floats(batch, 2, 3), "ids": tensor.Of(ids, batch, 3)}
}

func (s *sketch) weight(shape ...int) *graph.Node {
	p := &graph.Param{Name: string(rune('a' + len(s.weights))), Shape: shape}
	s.weights[p.Name] = s.floats(shape...)
	return s.Param(p)
}

func (s *sketch) do(op graph.Op, in ...*graph.Node) *graph.Node { return s.Add(op, nil, in...) }
func (s *sketch) int(v int) *graph.Node                         { return s.Const(tensor.Scalar(int64(v))) }
func (s *sketch) float(x *graph.Node) *graph.Node               { return s.Add(graph.Cast, tensor.F32, x) }
func (s *sketch) batch() *graph.Node                            { return s.size(s.x, 0) }
func (s *sketch) times(x *graph.Node, k int) *graph.Node        { return s.do(graph.Mul, x, s.int(k)) }
func (s *sketch) arange(n *graph.Node) *graph.Node              { return s.do(graph.Range, s.int(0), n, s.int(1)) }

func (s *sketch) size(x *graph.Node, axis int) *graph.Node {
	return s.Add(graph.Gather, 0, s.do(graph.Shape, x), s.int(axis))
}

// list joins ints and scalar nodes.
func (s *sketch) list(items ...any) *graph.Node {
	parts := []*graph.Node{s.Ints()}
	for _, item := range items {
		if v, ok := item.(int); ok {
			item = s.int(v)
		}
		parts = append(parts, s.do(graph.Unsqueeze, item.(*graph.Node), s.Ints(0)))
	}
	return s.Add(graph.Concat, 0, parts...)
}

func (s *sketch) reshape(x *graph.Node, sizes ...any) *graph.Node {
	return s.Add(graph.Reshape, false, x, s.list(sizes...))
}

func (s *sketch) transpose(x *graph.Node, order ...int) *graph.Node {
	return s.Add(graph.Transpose, order, x)
}

func (s *sketch) slice(x *graph.Node, axis int, start, end any, step int) *graph.Node {
	return s.do(graph.Slice, x, s.list(start), s.list(end), s.Ints(axis), s.Ints(step))
}

func oneOf[T any](s *sketch, choices ...T) T { return choices[s.rng.IntN(len(choices))] }

// randomSketch returns a sketch and some of its values. They run at a batch of one, and may not at others.
func randomSketch(seed int) (*sketch, []*graph.Node) {
	s := newSketch(seed)
	values := []*graph.Node{s.x, s.ids, s.x, s.arange(s.randomSize()), s.weight(1, 2, 3)}
	for len(values) < 14 {
		recent := values[max(s.rng.IntN(len(values)), s.rng.IntN(len(values)))]
		y := s.randomNode(recent, oneOf(s, values...))
		if s.Err == nil {
			out, err := s.ending(y).Run(s.inputs(1), s.weights)
			if size := out["y"].Len(); err == nil && size > 0 && size <= 200 {
				values = append(values, y)
			}
		}
		s.Err = nil
	}
	return s, values
}

// randomSize returns a scalar, which is usually the batch's size, or passes for it at small batches.
func (s *sketch) randomSize() *graph.Node {
	b := s.batch()
	switch s.rng.IntN(8) {
	case 0:
		return s.times(b, oneOf(s, 2, 3))
	case 1:
		op := oneOf(s, graph.Min, graph.Max, graph.Add, graph.Sub, graph.Div, graph.Mod, graph.Pow)
		return s.do(op, s.times(b, oneOf(s, 1, 2, 3)), oneOf(s, b, s.int(1), s.int(2), s.int(4)))
	case 2:
		test := s.do(oneOf(s, graph.Equal, graph.Less, graph.LessEqual), b, s.int(oneOf(s, -1, 1, 2, 4)))
		return s.do(graph.Where, test, oneOf(s, b, s.int(1)), oneOf(s, b, s.int(1)))
	case 3:
		return s.do(graph.Abs, s.do(graph.Sub, s.int(oneOf(s, 0, 1, 3)), b))
	}
	return b
}

func (s *sketch) randomNode(x, other *graph.Node) *graph.Node {
	rank := len(x.Shape)
	if rank == 0 {
		return s.do(graph.Expand, x, s.list(s.randomSize(), oneOf(s, 1, 2)))
	}
	axis := s.rng.IntN(2*rank) - rank
	if s.rng.IntN(2) == 0 {
		return s.randomMove(x, other, axis)
	}
	f, g := s.float(x), s.float(other)
	switch s.rng.IntN(13) {
	case 0, 1:
		op := oneOf(s, graph.Add, graph.Sub, graph.Mul, graph.Max)
		return s.do(op, x, s.Add(graph.Cast, x.DType, oneOf(s, other, other, s.int(3), s.Ints(0, 1, 2), s.batch())))
	case 2:
		return s.Add(oneOf(s, graph.ReduceSum, graph.ReduceMax), oneOf(s, true, false), x, s.Ints(axis))
	case 3:
		return s.Add(graph.Softmax, axis, f)
	case 4:
		return s.Add(graph.ArgMax, graph.Arg{Axis: axis, Keep: oneOf(s, true, false)}, x)
	case 5:
		return oneOf(s,
			s.Add(graph.CumSum, graph.Scan{}, x, s.int(axis)), s.Add(graph.TopK, graph.Top{Axis: axis}, x, s.Ints(1)))
	case 6, 7:
		return s.do(graph.MatMul, f, g)
	case 8:
		return s.Add(graph.LayerNorm, graph.Norm{Axis: axis, Eps: 1}, f, g)
	case 9:
		return s.Add(graph.Attention, 1.0, []*graph.Node{f, g, g, s.float(oneOf(s, x, s.ids))}[:oneOf(s, 3, 4)]...)
	case 10:
		return s.do(graph.Linear, f, g)
	case 11:
		sampling := graph.Sampling{Mode: "linear", Coordinates: "half_pixel", Axes: []int{axis}}
		scale := s.Const(tensor.Of([]float32{oneOf[float32](s, 1, 1.5)}))
		return s.Add(graph.Resize, sampling, f, oneOf(s, scale, s.list(s.randomSize()), s.list(s.size(x, axis))))
	}
	w := graph.Window{Size: []int{3}, Stride: []int{1}, Dilation: []int{1}, Same: "upper", Groups: 1}
	return s.Add(graph.Conv, w, f, g)
}

func (s *sketch) randomMove(x, other *graph.Node, axis int) *graph.Node {
	rank := len(x.Shape)
	// each has a choice for each axis, which is usually the first.
	each := func(count int, usual func(axis int) any) []any {
		var items []any
		for i := range count {
			items = append(items, oneOf(s, usual(i), usual(i), usual(i), oneOf[any](s, 1, 2, s.randomSize())))
		}
		return items
	}
	switch s.rng.IntN(14) {
	case 0, 1, 2:
		sizes := each(s.rng.IntN(rank+1), func(i int) any { return oneOf[any](s, 0, 2, 3, s.size(x, i), s.batch()) })
		return s.reshape(x, slices.Insert(sizes, s.rng.IntN(len(sizes)+1), oneOf[any](s, -1, -1, s.randomSize()))...)
	case 3, 4:
		return s.transpose(x, s.rng.Perm(rank)...)
	case 5:
		return s.do(oneOf(s, graph.Squeeze, graph.Unsqueeze), x, s.Ints(axis))
	case 6:
		return s.Add(graph.Concat, axis, x, oneOf(s, x, other))
	case 7:
		end := oneOf[any](s, 1, 4, math.MaxInt64, math.MinInt64, s.size(x, axis), s.randomSize())
		return s.slice(x, axis, oneOf(s, 0, 0, 1, -1), end, oneOf(s, 1, 1, 2, -1))
	case 8:
		sizes := each(rank+s.rng.IntN(2), func(int) any { return 1 })
		return s.do(oneOf(s, graph.Expand, graph.Tile), x, s.list(sizes...))
	case 9:
		zero := s.Add(graph.Cast, x.DType, s.int(0))
		return s.Add(graph.Pad, "wrap", x, s.Ints(s.rng.IntN(2), s.rng.IntN(3)-1), zero, s.Ints(axis))
	case 10:
		return s.Add(graph.Gather, axis, x, oneOf(s, other, s.int(0), s.times(s.arange(s.batch()), oneOf(s, 1, 2, 3))))
	case 11:
		return s.Add(graph.GatherElements, axis, x, other)
	case 12:
		return s.Add(graph.GatherND, s.rng.IntN(2), x, oneOf(s, other, s.do(graph.Unsqueeze, other, s.Ints(-1))))
	}
	if s.rng.IntN(2) == 0 {
		last := s.Add(graph.Gather, 0, x, s.int(-1))
		return s.Add(graph.ScatterND, graph.Scatter{}, x, oneOf(s, s.Ints(0), other), last)
	}
	return s.Add(graph.ScatterElements, graph.Scatter{Axis: axis}, x, other, s.Add(graph.Cast, x.DType, other))
}
