package cpu_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Each form is tried with operands that all differ by row, with only its first doing so, and with none.
func TestEveryGradientMatchesFiniteDifferences(t *testing.T) {
	t.Parallel()
	tried := map[graph.Op]bool{}
	for i, f := range forms() {
		for _, byRow := range []int{9, 1, 0} {
			d := &drawing{r: rand.New(rand.NewPCG(uint64(i), 2)), weights: map[string]tensor.Tensor{}}
			x := d.Input("x", tensor.F32, []int{1, 1}, nil)
			y := f(&operands{drawing: d, x: x, byRow: byRow})
			OK(d.Err)
			if y.Op == graph.BatchNorm && byRow != 1 {
				continue
			}
			tried[y.Op] = true
			d.Output("y", d.Add(graph.Add, nil, d.Add(graph.Reshape, true, y, d.Ints(1, -1)), x), nil)
			t.Run(fmt.Sprint(i, y.Op, byRow), func(t *testing.T) { d.checkGradients(t, kernel.Offered()[0], 6) })
		}
	}
	for op := range graph.Differentiable() {
		if !tried[op] {
			t.Errorf("%s has a gradient that is not tried", op)
		}
	}
}

func TestRandomGraphsMatchFiniteDifferences(t *testing.T) {
	t.Parallel()
	sets := kernel.Offered()
	for seed := range uint64(200) {
		d := draw(seed)
		d.Outputs = d.Outputs[:1]
		d.Prune()
		several := func(n *graph.Node) bool { return n.Op == graph.BatchNorm && n.Shape[0] != 1 }
		if slices.ContainsFunc(d.Nodes, several) || !slices.ContainsFunc(d.Nodes, func(n *graph.Node) bool {
			return n.Param() != nil
		}) {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { d.checkGradients(t, sets[int(seed)%len(sets)], 1) })
	}
}

const gradientRows = 3

type byParam = map[*graph.Param][]float32

// checkGradients compares each parameter's gradient with the loss's slope in float64, along some random directions.
// Batch norms keep to their running statistics, as the plain evaluation does.
func (d *drawing) checkGradients(t *testing.T, set kernel.Set, directions int) {
	frozen := map[*graph.Param]bool{}
	for _, p := range d.Params {
		frozen[p] = p.Role == graph.Running
	}
	program := Must(passes.Training(Must(passes.Specialize(&d.Graph, nil, nil)), graph.MSE, 0, frozen))
	defer func() {
		if t.Failed() {
			t.Log(listing(program))
		}
	}()
	inputs := d.random(-1, 1, append([]int{gradientRows}, d.Inputs[0].Node.Shape...))
	targets := executor.Floats(d.random(-1, 1, append([]int{gradientRows}, d.Outputs[0].Node.Shape...)).Bytes())
	batch := executor.Batch{
		Rows: gradientRows, Total: gradientRows, Inputs: [][]byte{inputs.Bytes()}, Targets: targets,
		Keys: make([]uint64, gradientRows),
	}
	grads := d.gradients(set, program, batch, 1)
	if !maps.EqualFunc(grads, d.gradients(set, program, batch, 3), slices.Equal) {
		t.Error("the threads change a gradient")
	}

	loss := d.wideLoss(executor.Floats(inputs.Bytes()), targets)
	for _, p := range d.Params {
		for i := 0; i < directions && !frozen[p]; i++ {
			const step = 1e-7
			var got, size float64
			direction := make([]float64, len(grads[p]))
			for i, g := range grads[p] {
				direction[i] = d.r.NormFloat64()
				got, size = got+direction[i]*float64(g), math.Hypot(size, float64(g))
			}
			want := (loss(p, direction, step) - loss(p, direction, -step)) / (2 * step)
			if !(math.Abs(got-want) <= 1e-3*size+2e-6*max(1, loss(p, direction, 0))) {
				t.Fatalf("%s %v: the slope is %v, want %v", p.Name, p.Shape, got, want)
			}
		}
	}
}

// gradients runs a batch twice, so that anything left from a run would show.
func (d *drawing) gradients(set kernel.Set, program *graph.Graph, b executor.Batch, threads int) byParam {
	e := Must(cpu.New(set, d.Params))
	plan := Must(e.Compile(program, executor.Config{MaxRows: b.Rows + 1, Threads: threads}))
	defer plan.Close()
	for _, p := range d.Params {
		OK(e.Write(p, executor.Floats(d.weights[p.Name].Bytes())))
	}
	Must(plan.Run(b))
	Must(plan.Run(b))
	grads := byParam{}
	for _, p := range d.Params {
		grads[p] = make([]float32, graph.Size(p.Shape))
		OK(plan.Gradient(p, grads[p]))
	}
	return grads
}

// wideLoss returns the mean squared error, in float64, once a parameter has moved some distance in a direction.
func (d *drawing) wideLoss(inputs, targets []float32) func(*graph.Param, []float64, float64) float64 {
	g, x := d.widened(), d.Inputs[0].Node
	values := map[string]tensor.Tensor{}
	for _, p := range d.Params {
		values[p.Name] = wide(executor.Floats(d.weights[p.Name].Bytes()), p.Shape)
	}
	return func(p *graph.Param, direction []float64, distance float64) (loss float64) {
		moved := maps.Clone(values)
		moved[p.Name] = wide(executor.Floats(d.weights[p.Name].Bytes()), p.Shape)
		for i, elements := 0, Must(tensor.Values[float64](moved[p.Name])); i < len(elements); i++ {
			elements[i] += distance * direction[i]
		}
		for row := range gradientRows {
			moved["x"] = wide(inputs[row*graph.Size(x.Shape):][:graph.Size(x.Shape)], x.Shape)
			y := Must(tensor.Values[float64](Must(g.Run(moved, nil))["y"]))
			for i, v := range y {
				loss += math.Pow(v-float64(targets[row*len(y)+i]), 2) / float64(len(targets))
			}
		}
		return loss
	}
}

func wide(values []float32, shape []int) tensor.Tensor {
	wide := make([]float64, len(values))
	for i, v := range values {
		wide[i] = float64(v)
	}
	return Must(tensor.FromBytes(tensor.F64, shape, tensor.Of(wide).Bytes()))
}

// widened returns the graph in float64, with its parameters as inputs.
func (d *drawing) widened() *graph.Graph {
	var b graph.Builder
	now := map[*graph.Node]*graph.Node{}
	for _, n := range d.Nodes {
		value, isConstant := n.Const()
		switch {
		case n.Op == graph.Input || n.Op == graph.Parameter:
			now[n] = b.Input(n.Name, tensor.F64, n.Shape, nil)
		case isConstant && n.DType == tensor.F32:
			now[n] = b.Const(wide(executor.Floats(value.Bytes()), n.Shape))
		case isConstant:
			now[n] = b.Const(value)
		default:
			attr, in := n.Attr, slices.Clone(n.In)
			for i := range in {
				in[i] = now[in[i]]
			}
			if n.Op == graph.Cast && n.DType == tensor.F32 {
				attr = tensor.F64
			}
			now[n] = b.Add(n.Op, attr, in...)
		}
	}
	b.Output("y", now[d.Outputs[0].Node], nil)
	OK(b.Err)
	return &b.Graph
}
