package cpu_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A drawing is a random graph, with values for its parameters.
type drawing struct {
	graph.Builder
	r       *rand.Rand
	values  []*graph.Node // of float32s, that depend on the input
	weights map[string]tensor.Tensor
}

// draw chains operations at random, each mostly on the last value, so that views of views meet every kernel.
func draw(seed uint64) *drawing {
	d := &drawing{r: rand.New(rand.NewPCG(seed, 1)), weights: map[string]tensor.Tensor{}}
	shape := []int{d.of(1, 1, 2), d.channels(), d.of(1, 4, 6, 7), d.of(1, 3, 8, 12)}
	d.values = append(d.values, d.Input("x", tensor.F32, shape[:d.of(2, 3, 4, 4, 4)], nil))
	steps := []func(x *graph.Node) *graph.Node{
		d.conv, d.conv, d.linear, d.linear, d.pool, d.norm, d.activation, d.activation, d.pair, d.pair, d.pair,
		d.transpose, d.transpose, d.reshape, d.reshape, d.slice, d.concat, d.alongAxes, d.product, d.throughIntegers,
		d.convTranspose, d.resize,
	}
	for range 14 {
		x := d.values[len(d.values)-1]
		if d.r.IntN(6) == 0 {
			x = d.values[d.r.IntN(len(d.values))]
		}
		y := steps[d.r.IntN(len(steps))](x)
		if d.Err == nil && y != nil && len(y.Shape) > 0 && graph.Size(y.Shape) > 0 && graph.Size(y.Shape) < 20_000 {
			d.values = append(d.values, y)
		}
		d.Err = nil // the step did not fit
	}
	d.Output("last", d.values[len(d.values)-1], nil)
	if d.r.IntN(2) == 0 {
		d.Output("other", d.values[d.r.IntN(len(d.values))], nil)
	}
	d.Prune()
	return d
}

func (d *drawing) of(choices ...int) int { return choices[d.r.IntN(len(choices))] }

func (d *drawing) op(choices ...graph.Op) graph.Op { return choices[d.r.IntN(len(choices))] }

func (d *drawing) channels() int { return d.of(1, 3, 8, 12, 16, 16, 32) }

func (d *drawing) random(lo, hi float32, shape []int) tensor.Tensor {
	values := make([]float32, graph.Size(shape))
	for i := range values {
		values[i] = lo + (hi-lo)*d.r.Float32()
	}
	if len(shape) == 0 {
		return tensor.Scalar(values[0])
	}
	return tensor.Of(values, shape...)
}

func (d *drawing) param(role graph.Role, lo, hi float32, shape ...int) *graph.Node {
	p := &graph.Param{Name: fmt.Sprint("p", len(d.weights)), Shape: shape, Role: role}
	d.weights[p.Name] = d.random(lo, hi, shape)
	return d.Param(p)
}

// matrix returns a product's weight, which may be a parameter of another role, or be computed from one.
func (d *drawing) matrix(shape ...int) *graph.Node {
	bound := 3 / float32(2+graph.Size(shape[1:]))
	switch d.r.IntN(5) {
	case 0:
		return d.Add(graph.Neg, nil, d.param(graph.Matrix, -bound, bound, shape...))
	case 1:
		swapped, perm := slices.Clone(shape), []int{1, 0, 2, 3}[:len(shape)]
		swapped[0], swapped[1] = shape[1], shape[0]
		return d.Add(graph.Transpose, perm, d.param(graph.Vector, -bound, bound, swapped...))
	}
	return d.param(graph.Matrix, -bound, bound, shape...)
}

func (d *drawing) window(axes int) graph.Window {
	w := graph.Window{Groups: 1}
	usual := d.r.IntN(2) == 0
	for range axes {
		size, stride, dilation, before, after := d.of(1, 2, 3, 5), d.of(1, 2), d.of(1, 1, 2), d.of(0, 1, 2), d.of(0, 1)
		if usual {
			size, stride, dilation, before, after = 3, 1, 1, 1, 1
		}
		w.Size, w.Stride, w.Dilation = append(w.Size, size), append(w.Stride, stride), append(w.Dilation, dilation)
		w.Before, w.After = append(w.Before, before), append(w.After, after)
	}
	return w
}

func (d *drawing) conv(x *graph.Node) *graph.Node {
	if len(x.Shape) < 3 || len(x.Shape) > 4 {
		return nil
	}
	w, in, out := d.window(len(x.Shape)-2), x.Shape[1], d.of(x.Shape[1], d.channels())
	w.Groups = d.of(1, 1, in, 2)
	if in%w.Groups != 0 {
		return nil
	}
	operands := []*graph.Node{x, d.matrix(append([]int{out, in / w.Groups}, w.Size...)...), d.param(graph.Vector, -1, 1, out)}
	return d.Add(graph.Conv, w, operands[:d.of(2, 3)]...)
}

func (d *drawing) convTranspose(x *graph.Node) *graph.Node {
	if len(x.Shape) < 3 || len(x.Shape) > 4 {
		return nil
	}
	w, out := d.window(len(x.Shape)-2), d.channels()
	w.Groups = d.of(1, 1, 2, x.Shape[1])
	for _, stride := range w.Stride {
		w.Extra = append(w.Extra, d.r.IntN(stride))
	}
	weight := d.matrix(append([]int{x.Shape[1], max(1, out/w.Groups)}, w.Size...)...)
	return d.Add(graph.ConvTranspose, w, []*graph.Node{x, weight, d.param(graph.Vector, -1, 1, out)}[:d.of(2, 3)]...)
}

func (d *drawing) resize(x *graph.Node) *graph.Node {
	sampling := graph.Sampling{
		Mode: []string{"nearest", "linear", "cubic"}[d.r.IntN(3)], Coordinates: "half_pixel", Rounding: "floor",
		CubicA: -0.75, Axes: []int{-2, -1},
	}
	return d.Add(graph.Resize, sampling, x, d.Ints(d.of(1, 4, 9), d.of(3, 8, 16)))
}

func (d *drawing) linear(x *graph.Node) *graph.Node {
	in := x.Shape[len(x.Shape)-1]
	out := d.of(in, d.channels())
	operands := []*graph.Node{x, d.matrix(out, in), d.param(graph.Vector, -1, 1, out)}
	return d.Add(graph.Linear, nil, operands[:d.of(2, 3)]...)
}

func (d *drawing) pool(x *graph.Node) *graph.Node {
	if len(x.Shape) < 3 {
		return nil
	}
	w := d.window(len(x.Shape) - 2)
	w.Ceil, w.CountPad = d.r.IntN(3) == 0, d.r.IntN(2) == 0
	for i := range w.Size { // a window that is wholly padding has no finite maximum
		w.Dilation[i], w.Before[i], w.After[i] = 1, min(w.Before[i], w.Size[i]-1), min(w.After[i], w.Size[i]-1)
	}
	if d.r.IntN(4) == 0 {
		return d.Add(graph.AdaptiveAvgPool, w.Stride, x)
	}
	return d.Add(d.op(graph.MaxPool, graph.AvgPool), w, x)
}

func (d *drawing) norm(x *graph.Node) *graph.Node {
	if len(x.Shape) > 1 && d.r.IntN(2) == 0 {
		some := func(role graph.Role) *graph.Node { return d.param(role, 0.5, 1.5, x.Shape[1]) }
		return d.Add(graph.BatchNorm, graph.Norm{Eps: 0.1}, x,
			some(graph.Vector), some(graph.Vector), some(graph.Running), some(graph.Running))
	}
	axis := max(0, len(x.Shape)-d.of(1, 1, 2))
	some := func() *graph.Node { return d.param(graph.Vector, 0.5, 1.5, x.Shape[axis:]...) }
	return d.Add(graph.LayerNorm, graph.Norm{Eps: 0.1, Axis: axis}, []*graph.Node{x, some(), some()}[:d.of(2, 3)]...)
}

func (d *drawing) activation(x *graph.Node) *graph.Node {
	if d.r.IntN(8) == 0 {
		return d.Add(graph.Clip, graph.Bounds{Min: 0.1, Max: 0.6}, x)
	}
	return d.Add(d.op(graph.ReLU, graph.Sigmoid, graph.SiLU, graph.GELU, graph.HardSwish, graph.Tanh, graph.Sin), nil, x)
}

// pair combines x with an earlier value, a part of itself, or a parameter that broadcasts.
func (d *drawing) pair(x *graph.Node) *graph.Node {
	y, shape := d.values[d.r.IntN(len(d.values))], slices.Clone(x.Shape)
	switch d.r.IntN(4) {
	case 0:
		for axis := range shape {
			shape[axis] = d.of(1, 1, shape[axis])
		}
		y = d.param(graph.Vector, -1, 1, shape[d.r.IntN(len(shape)+1):]...)
	case 1:
		y = x
		for axis := range shape {
			y = d.Add(graph.Slice, nil, y, d.Ints(d.of(0, -1, -1)), d.Ints(shape[axis]), d.Ints(axis), d.Ints(1))
		}
	case 2:
		y = d.values[slices.IndexFunc(d.values, func(v *graph.Node) bool { return slices.Equal(v.Shape, shape) })]
	}
	if d.r.IntN(2) == 0 {
		x, y = y, x
	}
	return d.Add(d.op(graph.Add, graph.Add, graph.Mul, graph.Mul, graph.Sub, graph.Max), nil, x, y)
}

func (d *drawing) transpose(x *graph.Node) *graph.Node {
	return d.Add(graph.Transpose, d.r.Perm(len(x.Shape)), x)
}

// reshape joins two axes, splits one, or adds one that it then fills.
func (d *drawing) reshape(x *graph.Node) *graph.Node {
	axis, shape := d.r.IntN(len(x.Shape)), slices.Clone(x.Shape)
	switch {
	case axis > 0 && d.r.IntN(2) == 0:
		shape = slices.Replace(shape, axis-1, axis+1, shape[axis-1]*shape[axis])
	case shape[axis] == 1:
		shape[axis] = 3
		return d.Add(graph.Expand, nil, x, d.Ints(shape...))
	default:
		shape = slices.Replace(shape, axis, axis+1, d.of(1, 2, 4), -1)
	}
	return d.Add(graph.Reshape, true, x, d.Ints(shape...))
}

func (d *drawing) slice(x *graph.Node) *graph.Node {
	axis := d.r.IntN(len(x.Shape))
	start, end, step := d.of(0, 0, 1, -2), d.of(x.Shape[axis], -1, 5, 8), d.of(1, 1, 2)
	if d.r.IntN(6) == 0 {
		start, end, step = end, start, -step
	}
	return d.Add(graph.Slice, nil, x, d.Ints(start), d.Ints(end), d.Ints(axis), d.Ints(step))
}

func (d *drawing) concat(x *graph.Node) *graph.Node {
	axis, shape := d.r.IntN(len(x.Shape)), slices.Clone(x.Shape)
	shape[axis] = d.of(1, 2)
	return d.Add(graph.Concat, axis, d.param(graph.Vector, -1, 1, shape...), x, d.activation(x))
}

func (d *drawing) alongAxes(x *graph.Node) *graph.Node {
	if d.r.IntN(2) == 0 {
		return d.Add(d.op(graph.Softmax, graph.LogSoftmax), d.r.IntN(len(x.Shape)), x)
	}
	axes := d.r.Perm(len(x.Shape))[:min(len(x.Shape), d.of(1, 2))]
	return d.Add(d.op(graph.ReduceSum, graph.ReduceMean), d.r.IntN(2) == 0, x, d.Ints(axes...))
}

func (d *drawing) product(x *graph.Node) *graph.Node {
	last := len(x.Shape) - 1
	if last < 1 {
		return nil
	}
	if d.r.IntN(2) == 0 {
		mask := d.param(graph.Vector, -2, 0, d.of(1, x.Shape[last-1]), d.of(1, x.Shape[last-1]))
		return d.Add(graph.Attention, 0.3, []*graph.Node{x, d.activation(x), x, mask}[:d.of(3, 4)]...)
	}
	perm := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}[:last+1]
	perm[last-1], perm[last] = last, last-1
	return d.Add(graph.Tanh, nil, d.Add(graph.MatMul, nil, x, d.Add(graph.Transpose, perm, d.activation(x))))
}

// throughIntegers passes x through types that only the plain evaluation takes.
func (d *drawing) throughIntegers(x *graph.Node) *graph.Node {
	ones := d.Add(graph.Cast, []tensor.DType{tensor.I8, tensor.I64}[d.r.IntN(2)], d.Add(graph.Equal, nil, x, x))
	return d.Add(graph.Add, nil, x, d.Add(graph.Cast, tensor.F32, ones))
}
