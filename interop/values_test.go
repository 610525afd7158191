package interop

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An expression is a function of the input and a parameter.
type expression struct {
	P *nn.Parameter
	f func(x, p nn.Value) nn.Value
}

func (e *expression) Forward(x nn.Value) nn.Value { return e.f(x, e.P.Value(x)) }

// Each takes two rows of shape [4 5 6], and a parameter of shape [5 6].
var expressions = map[string]func(x, p nn.Value) nn.Value{
	"F.relu6(x * 4)":             func(x, _ nn.Value) nn.Value { return x.Scale(4).ReLU6() },
	"F.hardsigmoid(x * 3)":       func(x, _ nn.Value) nn.Value { return x.Scale(3).HardSigmoid() },
	"F.hardswish(x * -3)":        func(x, _ nn.Value) nn.Value { return x.Scale(-3).HardSwish() },
	"x.permute(0, 3, 1, 2)":      func(x, _ nn.Value) nn.Value { return x.Permute(-1, 0, 1) },
	"x.transpose(1, 3)":          func(x, _ nn.Value) nn.Value { return x.Transpose(0, -1) },
	"x[:, :, 1:4]":               func(x, _ nn.Value) nn.Value { return x.Slice(1, 1, 4) },
	"x[:, 3, :, 2]":              func(x, _ nn.Value) nn.Value { return x.Select(-1, 2).Select(0, 3) },
	"x.flatten(1)[:, 7:8]":       func(x, _ nn.Value) nn.Value { return x.Flatten().Select(0, 7) },
	"x.chunk(3, -1)[2]":          func(x, _ nn.Value) nn.Value { return x.Chunk(3, -1)[2] },
	"x.mean(2)":                  func(x, _ nn.Value) nn.Value { return x.Mean(1) },
	"x.flatten(1).mean(1, True)": func(x, _ nn.Value) nn.Value { return x.Flatten().Mean(0) },
	"x + p":                      func(x, p nn.Value) nn.Value { return x.Add(p) },
	"p[1] * x":                   func(x, p nn.Value) nn.Value { return p.Select(0, 1).Mul(x) },
	"x[..., :1] * p[:1]":         func(x, p nn.Value) nn.Value { return x.Slice(2, 0, 1).Mul(p.Slice(0, 0, 1)) },
	"x + x[:, None, 0]":          func(x, _ nn.Value) nn.Value { return x.Add(x.Select(0, 0)) },
	"p.tanh().expand(2, 5, 6)":   func(_, p nn.Value) nn.Value { return p.Tanh() },
	"x @ p.T":                    func(x, p nn.Value) nn.Value { return x.MatMul(p.Transpose(0, 1)) },
	"x[:, None, 0].mT @ x":       func(x, _ nn.Value) nn.Value { return x.Select(0, 0).Transpose(0, 1).MatMul(x) },
	"F.interpolate(x, (7, 4))":   func(x, _ nn.Value) nn.Value { return x.Interpolate(7, 4, "nearest") },
	"F.interpolate(x, (3, 11), mode='bilinear')": func(x, _ nn.Value) nn.Value { return x.Interpolate(3, 11, "bilinear") },
	"F.interpolate(x, (9, 4), mode='bicubic')":   func(x, _ nn.Value) nn.Value { return x.Interpolate(9, 4, "bicubic") },

	"torch.cat([p.expand(2, 5, 6), x[:, 0]], 1)": func(x, p nn.Value) nn.Value { return p.Concat(x.Select(0, 0)) },
	"F.scaled_dot_product_attention(x[:, :, :2], x.tanh(), x[..., :3])": func(x, _ nn.Value) nn.Value {
		return x.Slice(1, 0, 2).Attention(x.Tanh(), x.Slice(2, 0, 3))
	},
	"F.scaled_dot_product_attention(p.expand(2, 5, 6), x[:, 0], x[:, 1])": func(x, p nn.Value) nn.Value {
		return p.Attention(x.Select(0, 0), x.Select(0, 1))
	},
}

func TestOperationsOnValuesMatchPyTorch(t *testing.T) {
	type array struct {
		Shape  []int
		Values []float32
	}
	r := rand.New(rand.NewPCG(1, 2))
	random := func(shape ...int) array {
		a := array{Shape: shape}
		for range graph.Size(shape) {
			a.Values = append(a.Values, float32(r.NormFloat64()))
		}
		return a
	}
	x, p := random(2, 4, 5, 6), random(5, 6)
	var cases []map[string]any
	for text := range expressions {
		cases = append(cases, map[string]any{"expression": text, "x": x, "p": p})
	}
	var theirs []array
	python(t, "torch", "values.py", cases, &theirs)

	for i, c := range cases {
		text, want := c["expression"].(string), theirs[i]
		module := &expression{P: &nn.Parameter{Shape: p.Shape}, f: expressions[text]}
		net := Must(nn.New(module, nn.Config{Input: x.Shape[1:], Weights: tensors{"p": tensor.Of(p.Values, p.Shape...)}}))
		plan := Must(net.Inference(nn.PlanConfig{MaxBatch: 2}))
		got := make([]float32, 2*graph.Size(net.Output()))
		OK(plan.Run(got, x.Values))
		plan.Close()
		if d := distance(got, want.Values, 0); !(d <= 1e-5) || !slices.Equal(net.Output(), want.Shape[1:]) {
			t.Errorf("%s has rows of shape %v, and is %.2g from PyTorch's of shape %v", text, net.Output(), d, want.Shape)
		}
	}
}
