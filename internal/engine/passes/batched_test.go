package passes_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// rowsDiffer returns an error unless g gives each row of some batches what it gives that row alone.
func rowsDiffer(s *sketch, g *graph.Graph) error {
	for _, batch := range []int{2, 3, 7} {
		inputs := s.inputs(batch)
		var rows []tensor.Tensor
		for r := range batch {
			row := map[string]tensor.Tensor{"x": rowOf(inputs["x"], r), "ids": rowOf(inputs["ids"], r)}
			if alone, err := g.Run(row, s.weights); err == nil {
				rows = append(rows, alone["y"])
			}
		}
		if len(rows) < batch {
			continue // some index is out of range
		}
		whole, err := g.Run(inputs, s.weights)
		if err != nil {
			return err
		}
		if shape := whole["y"].Shape(); len(shape) == 0 || shape[0] != batch {
			return fmt.Errorf("a batch of %d gives %v", batch, whole["y"])
		}
		for r, alone := range rows {
			if !identical(alone, rowOf(whole["y"], r)) {
				return fmt.Errorf("row %d of %d differs", r, batch)
			}
		}
	}
	return nil
}

func rowOf(t tensor.Tensor, r int) tensor.Tensor {
	shape := t.Shape()
	size := len(t.Bytes()) / shape[0]
	shape[0] = 1
	return Must(tensor.FromBytes(t.DType(), shape, t.Bytes()[r*size:][:size]))
}

func identical(a, b tensor.Tensor) bool {
	return a.String() == b.String() && bytes.Equal(a.Bytes(), b.Bytes())
}

func listing(g *graph.Graph) (text string) {
	for i, n := range g.Nodes {
		text += fmt.Sprintf("\n%d: %v%v = %s %v", i, n.DType, n.Shape, n.Op, n.Attr)
		if values, ok := n.Ints(); ok {
			text += fmt.Sprint(values)
		}
		for _, in := range n.In {
			text += fmt.Sprint(" ", slices.Index(g.Nodes, in))
		}
	}
	return text
}

type drawing = func(s *sketch) *graph.Node

var independentRows = map[string]drawing{
	"flatten":     func(s *sketch) *graph.Node { return s.reshape(s.x, s.batch(), -1) },
	"flatten, -1": func(s *sketch) *graph.Node { return s.reshape(s.x, -1, 6) },
	"embedding":   func(s *sketch) *graph.Node { return s.Add(graph.Gather, 0, s.weight(2, 4), s.ids) },
	"whole slice": func(s *sketch) *graph.Node {
		return s.slice(s.slice(s.x, 0, 0, math.MaxInt64, 1), 0, 0, s.batch(), 1)
	},
	"vector times each": func(s *sketch) *graph.Node {
		return s.do(graph.MatMul, s.weight(3), s.transpose(s.float(s.ids), 1, 0))
	},
	"scattered": func(s *sketch) *graph.Node {
		return s.Add(graph.ScatterElements, graph.Scatter{Axis: 1}, s.ids, s.ids, s.ids)
	},
	"resized to its batch": func(s *sketch) *graph.Node {
		linear := graph.Sampling{Mode: "linear", Coordinates: "half_pixel"}
		return s.Add(graph.Resize, linear, s.x, s.list(s.batch(), 2, 5))
	},
	"class token": func(s *sketch) *graph.Node {
		shape := s.list(s.batch(), -1, -1)
		shape = s.do(graph.Where, s.do(graph.Equal, shape, s.int(-1)), s.int(1), shape)
		return s.Add(graph.Concat, 1, s.do(graph.Expand, s.weight(1, 1, 3), shape), s.x)
	},
	"repeated token": func(s *sketch) *graph.Node {
		return s.Add(graph.Concat, 1, s.do(graph.Tile, s.weight(1, 1, 3), s.list(s.batch(), 1, 1)), s.x)
	},
	"heads merged with the batch, on axis 1": func(s *sketch) *graph.Node {
		q := s.transpose(s.reshape(s.transpose(s.x, 1, 0, 2), 2, s.times(s.batch(), 3), 1), 1, 0, 2)
		scores := s.Add(graph.Softmax, -1, s.do(graph.MatMul, q, s.transpose(q, 0, 2, 1)))
		y := s.reshape(s.transpose(s.do(graph.MatMul, scores, q), 1, 0, 2), s.times(s.batch(), 2), 3)
		return s.transpose(s.reshape(s.do(graph.Linear, y, s.weight(3, 3)), 2, s.batch(), 3), 1, 0, 2)
	},
	"windows": func(s *sketch) *graph.Node {
		windows := s.Add(graph.Softmax, 1, s.reshape(s.x, -1, 3))
		batch := s.do(graph.Div, s.size(windows, 0), s.int(2))
		return s.do(graph.Add, s.reshape(windows, batch, 2, 3), s.weight(1, 2, 3))
	},
	"mask, flattened": func(s *sketch) *graph.Node {
		places := s.do(graph.Add, s.times(s.reshape(s.arange(s.batch()), -1, 1), 3), s.Ints(2, 0))
		return s.Add(graph.Gather, 0, s.reshape(s.ids, -1), places)
	},
	"mask, by pairs": func(s *sketch) *graph.Node {
		rows, columns := s.reshape(s.arange(s.batch()), -1, 1, 1), s.reshape(s.Ints(2, 0), 1, 2, 1)
		shape := s.do(graph.Shape, s.do(graph.Max, rows, columns))
		pairs := s.Add(graph.Concat, -1, s.do(graph.Expand, rows, shape), s.do(graph.Expand, columns, shape))
		return s.Add(graph.GatherND, 0, s.ids, pairs)
	},
	"sizes in int32": func(s *sketch) *graph.Node {
		return s.reshape(s.x, s.Add(graph.Cast, tensor.I64, s.Add(graph.Cast, tensor.I32, s.batch())), 6)
	},
	"sizes in floats": func(s *sketch) *graph.Node {
		sizes := s.Add(graph.Concat, 0, s.float(s.list(s.batch())), s.float(s.Ints(6)))
		return s.Add(graph.Reshape, false, s.x, s.Add(graph.Cast, tensor.I64, sizes))
	},
	"slice up to the count": func(s *sketch) *graph.Node { return s.slice(s.x, 2, 1, s.times(s.batch(), 6), 1) },
	"product of sizes": func(s *sketch) *graph.Node {
		return s.reshape(s.reshape(s.x, s.Add(graph.ReduceProd, false, s.do(graph.Shape, s.x), s.Ints(0))), -1, 6)
	},
}

var dependentRows = map[string]drawing{
	"softmax": func(s *sketch) *graph.Node { return s.Add(graph.Softmax, 0, s.x) },
	"centred": func(s *sketch) *graph.Node {
		return s.do(graph.Sub, s.x, s.Add(graph.ReduceMean, true, s.x, s.Ints(0)))
	},
	"sorted": func(s *sketch) *graph.Node { return s.Add(graph.TopK, graph.Top{}, s.x, s.list(s.batch())) },
	"gram": func(s *sketch) *graph.Node {
		x := s.reshape(s.x, -1, 6)
		return s.do(graph.MatMul, x, s.do(graph.MatMul, s.transpose(x, 1, 0), x))
	},
	"mixing reshape": func(s *sketch) *graph.Node { return s.reshape(s.transpose(s.x, 1, 0, 2), s.batch(), 6) },
	"times the size": func(s *sketch) *graph.Node { return s.do(graph.Mul, s.ids, s.batch()) },
	"plus the row": func(s *sketch) *graph.Node {
		return s.do(graph.Add, s.ids, s.reshape(s.arange(s.batch()), -1, 1))
	},
	"attending to other rows": func(s *sketch) *graph.Node {
		x := s.reshape(s.x, -1, 6)
		return s.Add(graph.Attention, 1.0, x, x, x)
	},
	"reversed":      func(s *sketch) *graph.Node { return s.slice(s.x, 0, -1, math.MinInt64, -1) },
	"first five":    func(s *sketch) *graph.Node { return s.slice(s.x, 0, 0, 5, 1) },
	"no input":      func(s *sketch) *graph.Node { return s.weight(1, 3) },
	"two for each":  func(s *sketch) *graph.Node { return s.reshape(s.x, -1, 3) },
	"fixed reshape": func(s *sketch) *graph.Node { return s.reshape(s.x, 1, 6) },
	"the row before": func(s *sketch) *graph.Node {
		return s.Add(graph.Gather, 0, s.x, s.do(graph.Sub, s.arange(s.batch()), s.int(1)))
	},
	"wrong stride": func(s *sketch) *graph.Node {
		return s.Add(graph.Gather, 0, s.reshape(s.ids, -1), s.times(s.arange(s.batch()), 2))
	},
	"slice up to the size": func(s *sketch) *graph.Node { return s.slice(s.x, 2, 0, s.batch(), 1) },
	"a share of the size": func(s *sketch) *graph.Node {
		share := s.do(graph.Mul, s.float(s.batch()), s.Const(tensor.Scalar[float32](0.4)))
		return s.do(graph.Add, s.ids, s.Add(graph.Cast, tensor.I64, share))
	},
	"only at seven": func(s *sketch) *graph.Node {
		return s.do(graph.Where, s.do(graph.Equal, s.batch(), s.int(7)), s.do(graph.Neg, s.x), s.x)
	},
}

func TestBatched(t *testing.T) {
	for want, drawings := range map[bool]map[string]drawing{true: independentRows, false: dependentRows} {
		for name, draw := range drawings {
			s := newSketch(0)
			g := s.ending(draw(s))
			OK(s.Err)
			if err := rowsDiffer(s, g); (err == nil) != want {
				t.Errorf("%s is in the wrong list: %v", name, err)
			}
			if passes.Batched(g, nil) != want {
				t.Errorf("%s: expected %v", name, want)
			}
		}
	}
}

func TestBatchedReadsThePorts(t *testing.T) {
	for _, c := range []struct {
		shape   []int
		symbols []string
		given   []int
		want    bool
	}{
		{[]int{-1, -1}, []string{"batch", "width"}, nil, true},
		{[]int{-1, -1}, nil, []int{8, 64}, true},
		{[]int{-1, -1}, nil, []int{8, 5}, false}, // it does not fit the weight
		{[]int{-1, -1}, []string{"n", "n"}, nil, false},
		{[]int{1, 64}, nil, nil, true},
		{[]int{2, 64}, nil, nil, false},
		{[]int{}, nil, nil, false},
	} {
		var b graph.Builder
		x := b.Input("x", tensor.F32, c.shape, c.symbols)
		b.Output("y", b.Add(graph.Add, nil, x, b.Param(&graph.Param{Shape: []int{64}})), nil)
		if passes.Batched(&b.Graph, map[string][]int{"x": c.given}) != c.want {
			t.Errorf("%+v: found the opposite", c)
		}
	}
}

// Each axis of each value of random graphs is offered as the batch's.
func TestBatchedIsSound(t *testing.T) {
	proved, missed := 0, 0
	for seed := range 100 {
		s, values := randomSketch(seed)
		for _, y := range values[3:] {
			for axis := range y.Shape {
				order := s.rng.Perm(len(y.Shape))
				order[slices.Index(order, axis)], order[0] = order[0], axis
				g := s.ending(s.reshape(s.transpose(y, order...), s.batch(), -1))
				switch {
				case passes.Batched(g, nil):
					proved++
					if err := rowsDiffer(s, g); err != nil {
						t.Fatalf("seed %d: %v:%s", seed, err, listing(g))
					}
				case rowsDiffer(s, g) == nil:
					missed++
				}
			}
		}
	}
	if proved < 2*missed || proved == 0 {
		t.Errorf("proved %d graphs, and missed %d", proved, missed)
	}
	t.Log(proved, missed)
}
