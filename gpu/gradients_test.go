package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// places returns an index from -2 to 2 for each element of x. They differ between rows, and repeat within each.
func (s *sketch) places() node {
	return s.Add(graph.Cast, tensor.I64, s.op(graph.Mul, s.op(graph.Sin, s.x), s.number(2.9)))
}

// scaled returns x times a weight, whose gradient then shows x's.
func (s *sketch) scaled() node { return s.op(graph.Mul, s.x, s.weight(4, 5, 6)) }

func copies(s *sketch) []node {
	x := s.scaled()
	all := []node{
		s.op(graph.Tile, x, s.Ints(1, 2, 1, 3)),
		s.op(graph.Slice, x, s.Ints(-1, 4), s.Ints(-9, 0), s.Ints(1, 3), s.Ints(-1, -2)),
		s.op(graph.Abs, x),
	}
	for _, mode := range []string{"reflect", "edge", "wrap"} {
		all = append(all, s.Add(graph.Pad, mode, x, s.Ints(2, -1, 1, 3), s.number(0), s.Ints(2, 3)))
	}
	return all
}

func indices(s *sketch) []node {
	x, table := s.scaled(), s.weight(7, 3)
	return []node{
		s.Add(graph.Gather, 0, table, s.ids),
		s.Add(graph.Gather, 0, table, s.places()),
		s.Add(graph.Gather, 2, x, s.Ints(4, -2, 4)),
		s.Add(graph.GatherND, 0, s.weight(7, 8, 2), s.Add(graph.Reshape, false, s.ids, s.Ints(0, 2))),
		s.Add(graph.GatherElements, 2, x, s.places()),
		s.Add(graph.ScatterElements, graph.Scatter{Axis: 1}, x, s.places(), s.scaled()),
		s.Add(graph.ScatterElements, graph.Scatter{Axis: -1, Combine: graph.Add}, x, s.places(), s.scaled()),
	}
}

func transposedConvs(s *sketch) []node {
	uneven := window([]int{3, 2}, []int{2, 3}, []int{1, 2}, []int{1, 0}, []int{0, 1})
	uneven.Groups, uneven.Extra = 2, []int{1, 0}
	cropped := window([]int{2, 2}, []int{2, 2}, []int{1, 1}, []int{2, 0}, []int{0, 3})
	return []node{
		s.Add(graph.ConvTranspose, uneven, s.scaled(), s.weight(4, 3, 3, 2), s.weight(6)),
		s.Add(graph.ConvTranspose, cropped, s.scaled(), s.weight(4, 2, 2, 2)),
	}
}

// regression returns a plan that fits a net's output, to inputs like these and with a row to spare.
func regression(t *testing.T, net *nn.Net, inputs tensors) *nn.Training {
	c := nn.TrainingConfig{Loss: nn.MSE, Inputs: map[string][]int{}}
	for name, x := range inputs {
		c.MaxBatch, c.Inputs[name] = x.Shape()[0]+1, x.Shape()[1:]
	}
	return training(t, net, c)
}

// fit compares the output of a net and of its twin on the device, and their gradients towards random targets.
func (g *gauge) fit(where string, cpu, gpu *nn.Net, inputs tensors) {
	g.Helper()
	run := func(net *nn.Net) tensors {
		r := Must(net.Runner(nn.PlanConfig{MaxBatch: 3}))
		defer r.Close()
		return Must(r.Run(inputs))
	}
	outputs, b := run(cpu), nn.Batch{Inputs: inputs}
	g.tensors("outputs", where, run(gpu), outputs)
	for _, y := range outputs {
		b.Targets = Must(tensor.Values[float32](normals("targets", y.Shape()...)))
	}
	want, got := regression(g.T, cpu, inputs), regression(g.T, gpu, inputs)
	g.score(where, Must(got.Backward(b)), Must(want.Backward(b)))
	g.tensors("gradients", where, Must(got.Gradients()), Must(want.Gradients()))
}

func TestGradientsOfOperationsMatchTheCPU(t *testing.T) {
	g := newGauge(t)
	for name, draw := range map[string]func(*sketch) []node{
		"copies": copies, "indices": indices, "transposed convolutions": transposedConvs,
	} {
		joined := func(s *sketch) []node {
			var all []node
			for _, n := range draw(s) {
				all = append(all, s.Add(graph.Reshape, false, n, s.Ints(0, -1)))
			}
			return []node{s.Add(graph.Concat, 1, all...)}
		}
		g.fit(name, netOf(nil, joined), netOf(device(), joined), inputsOf(0, 6, -1, 2, -7, 2))
	}
}

func TestTrainingRefusesAnIndexOutOfRange(t *testing.T) {
	plan := regression(t, netOf(device(), func(s *sketch) []node {
		shifted := s.op(graph.Sub, s.ids, s.Const(tensor.Scalar(int64(10)))) // out of range in the row of padding
		return []node{s.Add(graph.Gather, 0, s.weight(7), shifted)}
	}), inputsOf(0, 0, 0))
	for last, valid := range map[int64]bool{2: false, 3: true, 16: true, 17: false} {
		_, err := plan.Backward(nn.Batch{Inputs: inputsOf(10, 10, last), Targets: make([]float32, 3)})
		if valid != (err == nil) || !valid && !errors.Is(err, graph.ErrIndex) {
			t.Errorf("the index %d gave %v", last-10, err)
		}
	}
}

// zooInputs returns two images, or two texts of which the second is the shorter.
func zooInputs(file string) tensors {
	if file != "minilm.onnx" {
		return tensors{"images": normals("images", 2, 3, 224, 224)}
	}
	const tokens = 16
	r, ids, mask := mix.Rand(0, "tokens"), make([]int64, 2*tokens), make([]int64, 2*tokens)
	for i := range tokens + 5 {
		ids[i], mask[i] = 1000*r.Int64N(30), 1 // some repeat
	}
	return tensors{"input_ids": tensor.Of(ids, 2, tokens), "attention_mask": tensor.Of(mask, 2, tokens)}
}

func TestTheZooAnswersAndLearnsAsOnTheCPU(t *testing.T) {
	dir := os.Getenv("GAGGLE_TEST_ZOO")
	if dir == "" {
		t.Skip("GAGGLE_TEST_ZOO names no folder that bench/peers/zoo.py has filled")
	}
	paths := Must(filepath.Glob(filepath.Join(dir, "*.onnx")))
	if len(paths) == 0 {
		t.Fatalf("%s has no ONNX files", dir)
	}
	for _, path := range paths {
		file := filepath.Base(path)
		t.Run(file, func(t *testing.T) {
			m := Must(models.Open(t.Context(), path, models.OpenConfig{}))
			g := newGauge(t)
			if strings.HasPrefix(file, "resnet") || strings.HasPrefix(file, "mobilenet") {
				// Of millions of values, rounding puts a few on the other side of a kink in ReLU or HardSwish.
				g.limits["gradients"] = 0.02
			}
			g.fit(file, m.Net, on(device(), Must(m.Clone())).Net, zooInputs(file))
		})
	}
}
