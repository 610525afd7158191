package passes_test

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func sketchShapes(batch int) map[string][]int {
	return map[string][]int{"x": {batch, 2, 3}, "ids": {batch, 3}}
}

// operations lists those of g's nodes that are not leaves.
func operations(g *graph.Graph) (ops []graph.Op) {
	for _, n := range g.Nodes {
		if len(n.In) > 0 {
			ops = append(ops, n.Op)
		}
	}
	return ops
}

func TestSpecializeKeepsResults(t *testing.T) {
	for seed := range 150 {
		s, values := randomSketch(seed)
		for _, y := range values {
			g, batch := s.ending(y), oneOf(s, 0, 1, 2, 3)
			inputs := s.inputs(batch)
			want, err := g.Run(inputs, s.weights)
			if err != nil {
				continue
			}
			if !y.Fits(want["y"].Shape()) {
				t.Fatalf("seed %d: inferred %v, but found %v:%s", seed, y.Shape, want["y"], listing(g))
			}
			program := Must(passes.Specialize(g, sketchShapes(batch), nil))
			if found := Must(program.Run(inputs, s.weights)); !identical(found["y"], want["y"]) {
				t.Fatalf("seed %d:%s\nbecame:%s", seed, listing(g), listing(program))
			}
			for _, n := range program.Nodes {
				axis, _ := n.Attr.(int)
				gone := n.Op == graph.Shape || n.Op == graph.Squeeze || n.Op == graph.Unsqueeze
				if gone || axis < 0 || !graph.Known(n.Shape) || n.Op == graph.Reshape && n.In[0].Op == graph.Reshape {
					t.Fatalf("seed %d: a %s is not canonical:%s", seed, n.Op, listing(program))
				}
			}
		}
	}
}

func TestSpecializeDropsWhatChangesNothing(t *testing.T) {
	s := newSketch(0)
	y := s.reshape(s.do(graph.Unsqueeze, s.float(s.x), s.Ints(1)), s.batch(), 2, -1)
	y = s.do(graph.Expand, s.slice(s.transpose(y, 0, 1, -1), 1, 0, 99, 1), s.Ints(2, 1))
	y = s.Add(graph.Concat, 1, s.slice(y, 1, 0, 0, 1), y)
	y = s.do(graph.Add, y, s.do(graph.Mul, s.do(graph.Neg, s.weight(3)), s.do(graph.Sqrt, s.float(s.batch()))))
	g := Must(passes.Specialize(s.ending(y), sketchShapes(4), nil))
	if ops := operations(g); !slices.Equal(ops, []graph.Op{graph.Neg, graph.Mul, graph.Add}) {
		t.Errorf("found %v", ops)
	}
	if len(g.Inputs) != 2 || len(g.Params) != 1 {
		t.Errorf("found %d inputs and %d parameters", len(g.Inputs), len(g.Params))
	}
}

func TestSpecializeReadsShapeInputs(t *testing.T) {
	s := newSketch(0)
	g := s.ending(s.reshape(s.x, s.batch(), s.Add(graph.ReduceSum, false, s.ids, s.Ints(0, 1)), -1))
	if names := passes.ShapeInputs(g); !slices.Equal(names, []string{"ids"}) {
		t.Errorf("found %v", names)
	}
	values := map[string]tensor.Tensor{"ids": tensor.Of([]int64{1, 1, 1}, 1, 3)}
	program := Must(passes.Specialize(g, sketchShapes(1), values))
	if shape := program.Outputs[0].Node.Shape; !slices.Equal(shape, []int{1, 3, 2}) {
		t.Errorf("found %v", shape)
	}
	WantError(t, Err(passes.Specialize(g, sketchShapes(1), nil)), `input "ids"`, "decide a shape")
}

func TestSpecializeRefuses(t *testing.T) {
	s := newSketch(0)
	WantError(t, Err(passes.Specialize(s.ending(s.x), nil, nil)), `input "x"`, "expected shape")
	WantError(t, Err(passes.Specialize(s.ending(s.x), sketchShapes(1<<40), nil)), "at most")
	learned := s.ending(s.arange(s.Add(graph.Cast, tensor.I64, s.weight(1))))
	WantError(t, Err(passes.Specialize(learned, sketchShapes(1), nil)), "Range", "depends on weights")
	huge := s.ending(s.do(graph.Expand, s.int(0), s.list(s.batch(), 1<<20)))
	WantError(t, Err(passes.Specialize(huge, sketchShapes(1<<20), nil)), "Expand", "at most")
}

func TestSpecializeBoundsItsFolding(t *testing.T) {
	s := newSketch(0)
	large := s.do(graph.Expand, s.int(1), s.list(s.batch(), 1<<27))
	g := s.ending(s.reshape(large, s.times(s.batch(), 2), -1))
	if ops := operations(Must(passes.Specialize(g, sketchShapes(1), nil))); len(ops) != 2 {
		t.Errorf("found %v", ops)
	}
}
