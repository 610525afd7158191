package passes

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

type node = *graph.Node

// A draft is a graph being written, with random values for its inputs and weights.
type draft struct {
	graph.Builder
	random *rand.Rand
	values map[string]tensor.Tensor
}

func (d *draft) draw(shape []int) string {
	t := Must(tensor.FromBytes(tensor.F32, shape, make([]byte, 4*graph.Size(shape))))
	values := Must(tensor.Values[float32](t))
	for i := range values {
		values[i] = 2 * float32(d.random.NormFloat64())
	}
	name := strconv.Itoa(len(d.values))
	d.values[name] = t
	return name
}

func (d *draft) input(shape ...int) node { return d.Input(d.draw(shape), tensor.F32, shape, nil) }
func (d *draft) weight(shape ...int) node {
	return d.Param(&graph.Param{Name: d.draw(shape), Shape: shape})
}

// op adds an operation without settings. Its operands are nodes, or numbers that become constants.
func (d *draft) op(op graph.Op, operands ...any) node {
	var in []node
	for _, operand := range operands {
		if v, ok := operand.(float64); ok {
			operand = d.Const(tensor.Scalar(float32(v)))
		}
		in = append(in, operand.(node))
	}
	return d.Add(op, nil, in...)
}

func (d *draft) add(x, y any) node                   { return d.op(graph.Add, x, y) }
func (d *draft) mul(x, y any) node                   { return d.op(graph.Mul, x, y) }
func (d *draft) div(x, y any) node                   { return d.op(graph.Div, x, y) }
func (d *draft) transpose(x node, order ...int) node { return d.Add(graph.Transpose, order, x) }
func (d *draft) reshape(x node, shape ...int) node {
	return d.Add(graph.Reshape, true, x, d.Ints(shape...))
}
func (d *draft) mean(x node, keep bool, axes ...int) node {
	return d.Add(graph.ReduceMean, keep, x, d.Ints(axes...))
}

func newDraft(seed uint64) *draft {
	return &draft{random: rand.New(rand.NewPCG(seed, 0)), values: map[string]tensor.Tensor{}}
}

// simplified checks that Simplify keeps the value of y, and lists the operations that then depend on the inputs.
func (d *draft) simplified(t *testing.T, y node) string {
	t.Helper()
	d.Output("y", y, nil)
	OK(d.Err)
	g := Must(Simplify(Must(Specialize(&d.Graph, nil, nil))))
	var ops []string
	markShared(g)
	for _, n := range g.Nodes {
		if n.Op != graph.Input && !n.Shared {
			ops = append(ops, string(n.Op))
		}
	}
	want, got := Must(d.Run(d.values, d.values))["y"], Must(g.Run(d.values, d.values))["y"]
	a, b := Must(tensor.Values[float32](got)), Must(tensor.Values[float32](want))
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-4*(1+math.Abs(float64(b))) }
	if got.String() != want.String() || !slices.EqualFunc(a, b, near) {
		t.Fatalf("%v gives %v %v, want %v %v", ops, got, a, want, b)
	}
	return strings.Join(ops, " ")
}

// becomes checks the operations that are left of a function of one input.
func becomes(t *testing.T, want string, shape []int, f func(d *draft, x node) node) {
	t.Helper()
	d := newDraft(1)
	if got := d.simplified(t, f(d, d.input(shape...))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

var image, sequence = []int{1, 3, 6, 5}, []int{1, 5, 4}

func TestArithmetic(t *testing.T) {
	becomes(t, "", image, func(d *draft, x node) node {
		return d.add(0.0, d.mul(d.Add(graph.Dropout, graph.Drop{Share: 0.5}, x), 1.0))
	})
	becomes(t, "Sub", image, func(d *draft, x node) node { return d.op(graph.Sub, 0.0, x) })
	becomes(t, "Mul", []int{3}, func(d *draft, x node) node { return d.mul(x, d.Const(tensor.Of([]float32{1}, 1, 1))) })
	becomes(t, "Mul", image, func(d *draft, x node) node { return d.op(graph.Pow, x, 2.0) })
	becomes(t, "Pow", image, func(d *draft, x node) node { return d.op(graph.Pow, 2.0, x) })
	becomes(t, "ReLU", image, func(d *draft, x node) node { return d.op(graph.Max, 0.0, x) })
	becomes(t, "Clip", image, func(d *draft, x node) node { return d.op(graph.Min, d.op(graph.ReLU, x), 2.0) })
	becomes(t, "Clip", image, func(d *draft, x node) node { return d.op(graph.Min, d.op(graph.Max, x, 1.0), -1.0) })
}

func TestSharing(t *testing.T) {
	becomes(t, "Add Add Add Mul", image, func(d *draft, x node) node {
		return d.mul(d.add(d.add(x, 2.0), d.add(x, 2.0)), d.add(x, 3.0))
	})
	becomes(t, "Softmax Softmax Mul", image, func(d *draft, x node) node {
		return d.mul(d.Add(graph.Softmax, 1, x), d.Add(graph.Softmax, 2, x))
	})
}

func TestViews(t *testing.T) {
	becomes(t, "", image, func(d *draft, x node) node { return d.transpose(d.transpose(x, 0, 2, 3, 1), 0, 3, 1, 2) })
	for _, heads := range []int{1, 3} {
		becomes(t, "Transpose", []int{1, heads, 6, 5}, func(d *draft, x node) node {
			return d.reshape(d.transpose(d.reshape(x, heads, 6, 5), 0, 2, 1), 1, heads, 5, 6)
		})
	}
	becomes(t, "Slice Reshape", sequence, func(d *draft, x node) node {
		return d.Add(graph.Gather, 1, x, d.Const(tensor.Scalar[int64](-1)))
	})
	for want, indices := range map[string][]int{"Slice": {1, 2}, "Gather": {-1, 0}, "": {0, 1, 2, 3, 4}} {
		becomes(t, want, sequence, func(d *draft, x node) node { return d.Add(graph.Gather, 1, x, d.Ints(indices...)) })
	}
}

func TestAnyChainOfViews(t *testing.T) {
	for seed := range uint64(300) {
		d := newDraft(seed)
		x := d.input(2, 1, 3, 2)
		for range 5 {
			if d.random.IntN(2) == 0 {
				x = d.transpose(x, d.random.Perm(len(x.Shape))...)
				continue
			}
			shape := slices.Repeat([]int{1}, 3+d.random.IntN(2))
			for _, factor := range []int{2, 2, 3} {
				shape[d.random.IntN(len(shape))] *= factor
			}
			x = d.reshape(x, shape...)
		}
		ops := d.simplified(t, x)
		if strings.Contains(ops, "Transpose Transpose") || strings.Contains(ops, "Reshape Reshape") {
			t.Fatalf("seed %d leaves %s", seed, ops)
		}
	}
}

func squareWindow(pad int) graph.Window {
	twos, pads := []int{2, 2}, []int{pad, pad}
	return graph.Window{Size: twos, Stride: twos, Dilation: []int{1, 1}, Before: pads, After: pads, Groups: 1}
}

func TestWindows(t *testing.T) {
	ceil := squareWindow(0)
	ceil.Ceil = true
	for _, c := range []struct {
		want  string
		op    graph.Op
		w     graph.Window
		value float32
		pads  []int
	}{
		{"Conv", graph.Conv, squareWindow(1), 0, []int{0, 1, 2, 1}},
		{"Pad Conv", graph.Conv, squareWindow(1), 1, []int{0, 1, 2, 1}},
		{"Pad Conv", graph.Conv, squareWindow(1), 0, []int{-1, 1, 2, 1}},
		{"AvgPool", graph.AvgPool, squareWindow(0), 0, []int{1, 1, 1, 1}},
		{"AvgPool", graph.AvgPool, ceil, 0, []int{1, 1, 0, 0}},
		{"Pad AvgPool", graph.AvgPool, ceil, 0, []int{0, 0, 1, 1}},
		{"Pad AvgPool", graph.AvgPool, squareWindow(1), 0, []int{1, 1, 1, 1}},
		{"Pad MaxPool", graph.MaxPool, squareWindow(0), 0, []int{1, 1, 1, 1}},
	} {
		becomes(t, c.want, image, func(d *draft, x node) node {
			x = d.Add(graph.Pad, "constant", x, d.Ints(c.pads...), d.Const(tensor.Scalar(c.value)), d.Ints(2, 3))
			if c.op == graph.Conv {
				return d.Add(c.op, c.w, x, d.weight(4, 3, 2, 2))
			}
			return d.Add(c.op, c.w, x)
		})
	}
	becomes(t, "AdaptiveAvgPool", image, func(d *draft, x node) node { return d.mean(x, true, -1, -2) })
	becomes(t, "AdaptiveAvgPool Reshape", image, func(d *draft, x node) node { return d.mean(x, false, 2, 3) })
	becomes(t, "ReduceMean", image, func(d *draft, x node) node { return d.mean(x, false, 1, 2) })
}

func TestLinear(t *testing.T) {
	product := func(d *draft, x node) node { return d.op(graph.MatMul, x, d.weight(5, 3)) }
	becomes(t, "Linear", image, func(d *draft, x node) node {
		return d.add(d.add(d.weight(3), product(d, x)), d.weight(1, 1, 3))
	})
	becomes(t, "MatMul", image, func(d *draft, x node) node { return d.op(graph.MatMul, x, d.input(5, 3)) })
	becomes(t, "Linear Add", image, func(d *draft, x node) node { return d.add(product(d, x), d.weight(3, 1, 1)) })
	becomes(t, "Linear Add", image, func(d *draft, x node) node { return d.add(product(d, x), d.input(3)) })
	becomes(t, "Linear Add Mul", image, func(d *draft, x node) node {
		y := product(d, x)
		return d.mul(y, d.add(y, d.weight(3)))
	})
	becomes(t, "Linear Transpose", image, func(d *draft, x node) node {
		return d.add(d.weight(1, 3, 1, 1), d.transpose(product(d, x), 0, 3, 1, 2))
	})
	becomes(t, "Conv Mul", image, func(d *draft, x node) node {
		y := d.Add(graph.Conv, squareWindow(0), x, d.weight(4, 3, 2, 2))
		return d.mul(d.weight(4, 1, 1), d.add(y, d.weight(1, 4, 1, 1)))
	})
}

// Rules meet each other, and shapes that broadcast or are empty, in random graphs of the operations that they read.
func TestSimplifyAnyGraph(t *testing.T) {
	for seed := range uint64(600) {
		d := newDraft(seed)
		pick := d.random.IntN
		shape := func(rank int) []int {
			sizes := make([]int, rank)
			for i := range sizes {
				sizes[i] = []int{0, 1, 2}[min(pick(24), 2-pick(4)/3)]
			}
			return sizes
		}
		nodes := []node{d.input(shape(pick(5))...)}
		for range 14 {
			x, rank := nodes[len(nodes)-1], len(nodes[len(nodes)-1].Shape)
			other := []any{nodes[pick(len(nodes))], d.weight(shape(pick(5))...), []float64{0, 1, 0.5}[pick(3)]}[pick(3)]
			y := []func() node{
				func() node { return d.add(x, other) },
				func() node { return d.mul(other, x) },
				func() node { return d.op(graph.MatMul, x, other) },
				func() node { return d.op(graph.MatMul, x, d.weight(shape(2)...)) },
				func() node { return d.op(graph.Max, x, other) },
				func() node { return d.op(graph.Sigmoid, x) },
				func() node { return d.Add(graph.Softmax, -1, x) },
				func() node { return d.op(graph.MatMul, d.Add(graph.Softmax, -1, d.op(graph.MatMul, x, other)), x) },
				func() node { return d.transpose(x, d.random.Perm(rank)...) },
				func() node { return d.reshape(x, shape(pick(5))...) },
				func() node { return d.Add(graph.LayerNorm, graph.Norm{Eps: 1, Axis: -1}, x, d.weight(2)) },
				func() node { return d.Add(graph.Conv, squareWindow(1), x, d.weight(2, 2, 2, 2)) },
			}[pick(12)]()
			if d.Err == nil {
				nodes = append(nodes, y)
			}
			d.Err = nil
		}
		d.simplified(t, nodes[len(nodes)-1])
	}
}
