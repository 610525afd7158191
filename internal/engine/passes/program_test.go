package passes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// These tests check what the passes make. Package cpu checks the results of such programs.

func tiling(size, stride int) graph.Window {
	return graph.Window{
		Size: []int{size, size}, Stride: []int{stride, stride}, Dilation: []int{1, 1},
		Before: []int{0, 0}, After: []int{0, 0}, Groups: 1,
	}
}

func (d *draft) pointwise(x node) node {
	weight := d.weight(x.Shape[1], x.Shape[1], 1, 1)
	weight.Param().Role = graph.Matrix
	return d.Add(graph.Conv, tiling(1, 1), x, weight)
}

func (d *draft) normalised(x node) node {
	mean, variance := d.weight(x.Shape[1]), d.weight(x.Shape[1])
	mean.Param().Role, variance.Param().Role = graph.Running, graph.Running
	return d.Add(graph.BatchNorm, graph.Norm{Eps: 1}, x, d.weight(x.Shape[1]), d.weight(x.Shape[1]), mean, variance)
}

func (d *draft) finished(outputs ...node) *graph.Graph {
	for i, y := range outputs {
		d.Output(fmt.Sprint("y", i), y, nil)
	}
	OK(d.Err)
	return Must(Specialize(&d.Graph, nil, nil))
}

// wantStages compares the forward nodes that depend on the input, each with what is fused into it.
func wantStages(t *testing.T, program *graph.Graph, want string) {
	t.Helper()
	var stages []string
	for _, n := range program.Nodes {
		if n.Shared || n.Op == graph.Input || n.Of != nil {
			continue
		}
		stage := string(n.Op)
		for i, fused := range []node{n.Fused.Norm, n.Fused.Scale, n.Fused.Addend, n.Fused.Activation} {
			if fused != nil {
				stage += []string{"+norm", "+scale", "+addend", "+activation"}[i]
			}
		}
		if n.Integer != nil {
			stage += fmt.Sprint(":", n.DType)
		}
		stages = append(stages, stage)
	}
	if got := strings.Join(stages, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestResidualBlockIsFused(t *testing.T) {
	d := newDraft(1)
	x := d.input(1, 8, 4, 4)
	g := d.finished(d.op(graph.ReLU, d.add(x, d.normalised(d.pointwise(x)))))
	wantStages(t, Must(Inference(g)), "Conv+norm+addend+activation")
	wantStages(t, Must(Training(g, graph.MSE, 0, nil)), "Conv BatchNorm+addend+activation Reshape MSE")
	wantStages(t, Must(Inference(g)), "Conv+norm+addend+activation") // so training left g alone
}

func TestValueWithAnotherUseIsNotFused(t *testing.T) {
	d := newDraft(1)
	first := d.pointwise(d.input(1, 8, 4, 4))
	second := d.pointwise(d.op(graph.ReLU, first))
	g := d.finished(d.add(d.op(graph.Tanh, second), first), second)
	wantStages(t, Must(Inference(g)), "Conv ReLU Conv Tanh Add")
}

func TestTransposeSinksBelowScaleAndResidual(t *testing.T) {
	d := newDraft(1)
	x := d.input(1, 8, 4, 5)
	y := d.transpose(d.op(graph.Linear, d.transpose(x, 0, 2, 3, 1), d.weight(8, 8)), 0, 3, 1, 2)
	g := d.finished(d.add(d.mul(y, d.weight(8, 1, 1)), x))
	wantStages(t, Must(Inference(g)), "Transpose Transpose Linear+scale+addend Transpose")
}

func TestConvIsCroppedToItsPool(t *testing.T) {
	for _, ceil := range []bool{false, true} {
		d, pool := newDraft(1), tiling(3, 3)
		pool.Ceil = ceil
		program := Must(Inference(d.finished(d.Add(graph.MaxPool, pool, d.pointwise(d.input(1, 2, 8, 10))))))
		got, want := program.Outputs[0].Node.In[0].Shape, map[bool]string{false: "[1 2 6 9]", true: "[1 2 8 10]"}[ceil]
		if fmt.Sprint(got) != want {
			t.Errorf("with Ceil %v, the convolution has shape %v, want %s", ceil, got, want)
		}
	}
}

func TestOperationWithNoGradientIsNamed(t *testing.T) {
	d := newDraft(1)
	first := d.pointwise(d.input(1, 8, 4, 4))
	d.Name = "patch"
	corner := d.Add(graph.Reshape, true, d.Ints(0), d.Ints(1, 1, 1, 1))
	one := d.Const(tensor.Of([]float32{1}, 1, 1, 1, 1))
	greatest := d.Add(graph.ScatterElements, graph.Scatter{Combine: graph.Max}, first, corner, one)
	g := d.finished(d.pointwise(greatest))
	WantError(t, Err(Training(g, graph.MSE, 0, nil)), "patch (ScatterElements)", "cannot pass", "by Max")
	Must(Training(g, graph.MSE, 0, map[*graph.Param]bool{first.In[1].Param(): true}))
}
