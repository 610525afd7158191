package main

import (
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
)

// blockedNet writes a classifier of two layers, between which lies an operation with no gradient.
func (s *shell) blockedNet(file string) {
	var b graph.Builder
	x := b.Input("image", tensor.F32, []int{graph.Unknown, 1, 28, 28}, []string{"batch", "", "", ""})
	weights := tensors{}
	linear := func(name string, x *graph.Node, out int) *graph.Node {
		layer := Must(nn.New(&nn.Linear{In: x.Shape[1], Out: out, NoBias: true}, nn.Config{Input: x.Shape[1:]}))
		weights[name] = Must(layer.Weights())["weight"]
		return b.Add(graph.Linear, nil, x, b.Param(&graph.Param{Name: name, Shape: weights[name].Shape()}))
	}
	x = linear("stem.weight", b.Add(graph.Reshape, false, x, b.Ints(0, 784)), 16)
	firsts := b.Add(graph.Expand, nil, b.Ints(0), b.Add(graph.Shape, nil, x))
	x = b.Add(graph.ScatterElements, graph.Scatter{Axis: 1, Combine: graph.Max}, x, firsts, x)
	b.Output("scores", linear("head.weight", x, 10), []string{"batch", ""})
	OK(b.Err)
	OK(onnx.WriteFile(s.path(file), &onnx.Model{Net: Must(link.NewNet(&b.Graph, weights)).(*nn.Net)}))
}

func TestAnOperationWithNoGradientIsNamedWithTheFlagsThatAvoidIt(t *testing.T) {
	s := newShell(t)
	Stripes(100).WriteIDX(s.path("d"), nil)
	s.blockedNet("m.onnx")
	for _, line := range []string{"train --out a", "tune --model-dir m --smoke-test"} {
		p := s.start(line + " --init m.onnx --data d")
		const want = "(ScatterElements): training cannot pass through this operation when it combines by Max: " +
			"--head-only trains just the last layer, and --freeze stem all"
		if p.status() != 1 || !strings.Contains(p.stderr.String(), want) {
			t.Errorf("%s: got status %d and %q", line, p.status(), &p.stderr)
		}
	}
	s.run("train --init m.onnx --data d --freeze stem --out b")
	s.run("train --init m.onnx --data d --head-only --out c")
}
