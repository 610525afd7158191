package passes

import (
	"math"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func TestActivations(t *testing.T) {
	gate := func(d *draft, x node) node { return d.add(d.op(graph.Erf, d.div(x, math.Sqrt2)), 1.0) }
	becomes(t, "GELU", image, func(d *draft, x node) node { return d.mul(d.mul(x, gate(d, x)), 0.5) })
	becomes(t, "GELU", image, func(d *draft, x node) node { return d.mul(gate(d, x), d.div(x, 2.0)) })
	becomes(t, "Mul Add GELU", image, func(d *draft, x node) node {
		x = d.add(d.mul(x, d.weight(5)), d.weight(5))
		return d.mul(x, d.add(0.5, d.mul(0.5, d.op(graph.Erf, d.mul(math.Sqrt(0.5), x)))))
	})
	becomes(t, "Div Erf Add Mul Mul", image, func(d *draft, x node) node { return d.mul(d.mul(x, gate(d, x)), 0.5001) })
	becomes(t, "Div Erf Add Mul Mul", image, func(d *draft, x node) node {
		return d.mul(d.mul(d.input(image...), gate(d, x)), 0.5)
	})

	byTanh := func(d *draft, x, inner node) node { return d.mul(d.mul(0.5, x), d.add(1.0, d.op(graph.Tanh, inner))) }
	becomes(t, "GELUTanh", image, func(d *draft, x node) node {
		return byTanh(d, x, d.mul(0.7978845608, d.add(x, d.mul(0.044715, d.op(graph.Pow, x, 3.0)))))
	})
	becomes(t, "GELUTanh", image, func(d *draft, x node) node {
		return byTanh(d, x, d.mul(0.7978845608, d.add(x, d.mul(0.044715, d.mul(x, d.mul(x, x))))))
	})
	becomes(t, "GELUTanh", image, func(d *draft, x node) node {
		return byTanh(d, x, d.mul(d.mul(x, 0.7978845608), d.add(1.0, d.mul(d.mul(0.044715, x), x))))
	})

	becomes(t, "SiLU", image, func(d *draft, x node) node { return d.mul(d.op(graph.Sigmoid, x), x) })
	clip := func(d *draft, x node, top float64) node { return d.op(graph.Min, d.op(graph.Max, x, 0.0), top) }
	sixfold := func(d *draft, x node) node { return clip(d, d.add(x, 3.0), 6) }
	ramp := func(d *draft, x node, slope float64) node { return clip(d, d.add(d.mul(x, slope), 0.5), 1) }
	becomes(t, "HardSigmoid", image, func(d *draft, x node) node { return d.div(sixfold(d, x), 6.0) })
	becomes(t, "HardSwish", image, func(d *draft, x node) node { return d.div(d.mul(x, sixfold(d, x)), 6.0) })
	becomes(t, "HardSwish", image, func(d *draft, x node) node { return d.mul(x, ramp(d, x, 1.0/6)) })
	becomes(t, "Mul Add Clip", image, func(d *draft, x node) node { return ramp(d, x, 0.2) })
}

func TestLayerNorm(t *testing.T) {
	parts := func(d *draft, x node, axes ...int) (centred, sum node) {
		variance := d.mean(d.op(graph.Pow, d.op(graph.Sub, x, d.mean(x, true, axes...)), 2.0), true, axes...)
		return d.op(graph.Sub, x, d.mean(x, true, axes...)), d.add(variance, 0.1)
	}
	norm := func(d *draft, x node, axes ...int) node {
		centred, sum := parts(d, x, axes...)
		return d.div(centred, d.op(graph.Sqrt, sum))
	}
	becomes(t, "LayerNorm", image, func(d *draft, x node) node { return norm(d, x, -1) })
	becomes(t, "LayerNorm", image, func(d *draft, x node) node {
		return d.add(d.mul(norm(d, x, 2, 3), d.weight(6, 5)), d.weight(6, 5))
	})
	becomes(t, "LayerNorm Mul", image, func(d *draft, x node) node {
		return d.mul(d.add(norm(d, x, 3), d.weight(5)), d.weight(5))
	})
	becomes(t, "Transpose LayerNorm Transpose", image, func(d *draft, x node) node {
		return d.add(d.mul(d.weight(3, 1, 1), norm(d, x, 1)), d.weight(3, 1, 1))
	})
	becomes(t, "LayerNorm", image, func(d *draft, x node) node {
		centred, sum := parts(d, x, 3)
		return d.mul(d.div(1.0, d.op(graph.Sqrt, sum)), centred)
	})
	becomes(t, "ReduceMean Sub Mul ReduceMean Add Sqrt Div", image, func(d *draft, x node) node {
		centred := d.op(graph.Sub, x, d.mean(x, true, 3))
		return d.div(centred, d.op(graph.Sqrt, d.add(d.mean(d.mul(centred, centred), true, 2), 0.1)))
	})
}

// Each choice of spelling becomes one Attention, which gives the same answers where rows are wholly masked too.
func TestAttention(t *testing.T) {
	for seed := range uint64(200) {
		d := newDraft(seed)
		either := func(x node, f func() node) node {
			if d.random.IntN(2) == 0 {
				return f()
			}
			return x
		}
		q, k, v := d.input(1, 4, 3, 5), d.input(1, 4, 2, 5), d.input(1, 4, 2, 6)
		q = either(q, func() node { return d.mul(q, 0.6) })
		k = either(k, func() node { return d.div(k, 1.5) })
		keys := either(d.transpose(k, 0, 1, 3, 2), func() node {
			return d.reshape(d.transpose(d.reshape(k, 4, 2, 5), 0, 2, 1), 1, 4, 5, 2)
		})
		s := d.op(graph.MatMul, q, either(keys, func() node { return d.mul(0.6, keys) }))
		s = either(s, func() node { return d.div(s, 2.0) })
		s = either(s, func() node { return d.add(d.weight(4, 3, 2), s) })
		s = either(s, func() node {
			return d.reshape(d.add(d.reshape(s, 1, 2, 2, 3, 2), d.weight(2, 1, 3, 2)), 1, 4, 3, 2)
		})
		guarded, low := d.random.IntN(2) == 0, -math.MaxFloat32
		if guarded {
			low = math.Inf(-1)
		}
		hidden := d.op(graph.Less, d.input(1, 1, 3, 2), 0.0)
		s = []node{
			s, d.op(graph.Where, hidden, low, s), d.op(graph.Where, hidden, s, low),
			d.add(s, d.op(graph.Where, hidden, low, 0.0)),
		}[d.random.IntN(4)]
		p := d.Add(graph.Softmax, -1, s)
		if guarded {
			p = d.op(graph.Where, d.op(graph.Not, d.op(graph.Equal, p, p)), 0.0, p)
		}
		ops := d.simplified(t, d.op(graph.MatMul, p, v))
		if !slices.Contains([]string{"Attention", "Less Where Attention", "Less Where Add Attention"}, ops) {
			t.Fatalf("seed %d leaves %s", seed, ops)
		}
	}
}

func TestNotAttention(t *testing.T) {
	square := []int{1, 4, 4}
	becomes(t, "MatMul Softmax MatMul", square, func(d *draft, x node) node {
		return d.op(graph.MatMul, d.Add(graph.Softmax, 1, d.op(graph.MatMul, x, x)), x)
	})
	becomes(t, "MatMul Softmax MatMul", square, func(d *draft, x node) node {
		return d.op(graph.MatMul, d.Add(graph.Softmax, 2, d.op(graph.MatMul, x, x)), d.input(3, 4, 4))
	})
	becomes(t, "MatMul Softmax MatMul Add", square, func(d *draft, x node) node {
		p := d.Add(graph.Softmax, 2, d.op(graph.MatMul, x, x))
		return d.add(d.op(graph.MatMul, p, x), p)
	})
	becomes(t, "Less MatMul Where Softmax MatMul", square, func(d *draft, x node) node {
		s := d.op(graph.Where, d.op(graph.Less, x, 0.0), -10.0, d.op(graph.MatMul, x, x))
		return d.op(graph.MatMul, d.Add(graph.Softmax, 2, s), x)
	})
}
