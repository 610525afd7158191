// Package randnet draws random networks for tests. They are plain data, so that PyTorch can build them too.
package randnet

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A Step makes a value from earlier ones. Value 0 is the input, and value i comes from step i-1.
type Step struct {
	Op    string
	In    []int
	Layer int     // its index in Model.Layers, if Op is the name of a layer's type
	Pool  nn.Pool // if Op is MaxPool or AvgPool
	Args  []int   // of Permute or Slice
	Shape []int   // of the result
}

// Dropped is the share of elements that each dropout zeroes.
const Dropped = 0.3

// A Model is a random network, with a loss that suits it.
type Model struct {
	Layers         []nn.Module
	Steps          []Step
	Input          []int
	Loss           nn.Loss
	LabelSmoothing float64

	r *rand.Rand
}

// New draws a model that goes through some of the [Parts] in turn.
func New(seed uint64, parts ...string) *Model {
	m := &Model{r: mix.Rand(seed, strings.Join(parts, ","))}
	m.Input = []int{m.pick(1, 3, 5, 16), 2 + m.r.IntN(11), 2 + m.r.IntN(11)}
	x := m.through(parts)

	m.Loss = nn.Loss(m.pick(int(nn.CrossEntropy), int(nn.NLL), int(nn.MSE), int(nn.MSE)))
	if m.Loss == nn.MSE {
		return m
	}
	x = m.linear(x, 2+m.r.IntN(20))
	if m.Loss == nn.NLL || m.chance(3) {
		m.apply("LogSoftmax", x)
	}
	if m.Loss == nn.CrossEntropy && m.chance(2) {
		m.LabelSmoothing = m.r.Float64()
	}
	return m
}

// Classifier is like New, for given images and classes. No part may be one that chooses the input.
func Classifier(seed uint64, input []int, classes int, parts ...string) *Model {
	m := &Model{r: mix.Rand(seed, strings.Join(parts, ",")), Input: input}
	m.linear(m.through(parts), classes)
	return m
}

// through applies some parts to the input, and returns the result.
func (m *Model) through(parts []string) (x int) {
	for _, name := range parts {
		x = Parts[name](m, x)
	}
	return x
}

// unary has the operations that take one value and no settings.
var unary = map[string]func(nn.Value) nn.Value{
	"ReLU":        nn.Value.ReLU,
	"ReLU6":       nn.Value.ReLU6,
	"HardSwish":   nn.Value.HardSwish,
	"HardSigmoid": nn.Value.HardSigmoid,
	"GELU":        nn.Value.GELU,
	"SiLU":        nn.Value.SiLU,
	"Sigmoid":     nn.Value.Sigmoid,
	"Tanh":        nn.Value.Tanh,
	"Softmax":     nn.Value.Softmax,
	"LogSoftmax":  nn.Value.LogSoftmax,
	"Dropout":     func(x nn.Value) nn.Value { return x.Dropout(Dropped) },
}

// Forward implements [nn.Module].
func (m *Model) Forward(x nn.Value) nn.Value {
	values := []nn.Value{x}
	for _, s := range m.Steps {
		var in []nn.Value
		for _, i := range s.In {
			in = append(in, values[i])
		}
		x = in[0]
		switch s.Op {
		case "Conv2d", "Linear", "BatchNorm", "LayerNorm", "Table":
			x = m.Layers[s.Layer].Forward(x)
		case "MaxPool":
			x = s.Pool.Max(x)
		case "AvgPool":
			x = s.Pool.Average(x)
		case "AdaptiveAvgPool":
			x = x.AdaptiveAvgPool2d(s.Shape[1], s.Shape[2])
		case "Reshape":
			x = x.Reshape(s.Shape...)
		case "Permute":
			x = x.Permute(s.Args...)
		case "Slice":
			x = x.Slice(s.Args[0], s.Args[1], s.Args[2])
		case "Mean":
			x = x.Mean(0)
		case "Bicubic":
			x = x.Interpolate(s.Shape[1], s.Shape[2], "bicubic")
		case "Attention":
			x = x.Attention(in[1], in[2])
		case "Add":
			x = x.Add(in[1])
		case "Mul":
			x = x.Mul(in[1])
		case "Concat":
			x = x.Concat(in[1:]...)
		default:
			x = unary[s.Op](x)
		}
		values = append(values, x)
	}
	return x
}

// Net traces the model. Its norms start from random weights and statistics, where ones and zeros would hide mistakes.
func (m *Model) Net() *nn.Net {
	net := testkit.Must(nn.New(m, nn.Config{Input: m.Input}))
	weights := testkit.Must(net.Weights())
	for name, t := range weights {
		values, _ := tensor.Values[float32](t)
		if len(values) > 0 && (values[0] == 0 || values[0] == 1) && slices.Min(values) == slices.Max(values) {
			r := mix.Rand(0, name)
			for i := range values {
				values[i] += r.Float32() - 0.5
			}
			weights[name] = tensor.Of(values, t.Shape()...)
		}
	}
	testkit.OK(net.SetWeights(weights))
	return net
}

// Config returns the settings of a plan that trains the model.
func (m *Model) Config(maxBatch, threads int) nn.TrainingConfig {
	return nn.TrainingConfig{
		PlanConfig:     nn.PlanConfig{MaxBatch: maxBatch, Threads: threads},
		Loss:           m.Loss,
		LabelSmoothing: m.LabelSmoothing,
	}
}

// OutputSize returns the elements in one row of output.
func (m *Model) OutputSize() int { return graph.Size(m.shape(len(m.Steps))) }

// Batch returns the rows from lo up to hi of an endless set of random ones.
func (m *Model) Batch(lo, hi int) nn.Batch {
	var b nn.Batch
	for row := lo; row < hi; row++ {
		r := mix.Rand(uint64(row), "row")
		b.Labels = append(b.Labels, r.IntN(m.OutputSize()))
		b.Keys = append(b.Keys, r.Uint64())
		for range graph.Size(m.Input) {
			b.Input = append(b.Input, float32(r.NormFloat64()))
		}
		for range m.OutputSize() {
			b.Targets = append(b.Targets, float32(r.NormFloat64()))
		}
	}
	return b
}

// The methods below build the model. They take and return values by their numbers, as in [Step].

// pick returns one of the choices at random.
func (m *Model) pick(choices ...int) int { return choices[m.r.IntN(len(choices))] }

// chance is true once in n times.
func (m *Model) chance(n int) bool { return m.r.IntN(n) == 0 }

func (m *Model) shape(x int) []int {
	if x == 0 {
		return m.Input
	}
	return m.Steps[x-1].Shape
}

// add appends a step, and returns its value.
func (m *Model) add(s Step) int {
	m.Steps = append(m.Steps, s)
	return len(m.Steps)
}

// apply adds a step whose result has the shape of its first input.
func (m *Model) apply(op string, in ...int) int {
	return m.add(Step{Op: op, In: in, Shape: m.shape(in[0])})
}

func (m *Model) reshape(x int, shape ...int) int {
	return m.add(Step{Op: "Reshape", In: []int{x}, Shape: shape})
}

// layer applies a layer, which may have been used before.
func (m *Model) layer(op string, l nn.Module, x int, shape ...int) int {
	if !slices.Contains(m.Layers, l) {
		m.Layers = append(m.Layers, l)
	}
	return m.add(Step{Op: op, In: []int{x}, Layer: slices.Index(m.Layers, l), Shape: shape})
}

// conv completes a convolution so that it fits x, and applies it.
func (m *Model) conv(x int, l *nn.Conv2d) int {
	in := m.shape(x)
	l.In = in[0]
	l.Stride = max(l.Stride, 1)
	l.Dilation = max(l.Dilation, 1)
	l.Groups = max(l.Groups, 1)

	// Pad an image that is smaller than the dilated window.
	reach := (l.Kernel-1)*l.Dilation + 1
	l.Padding = max(l.Padding, (reach-min(in[1], in[2])+1)/2)

	return m.layer("Conv2d", l, x, slid(in, l.Out, reach, l.Stride, l.Padding)...)
}

// slid returns the shape of the image that a window makes of another.
func slid(in []int, channels, reach, stride, padding int) []int {
	return []int{channels, (in[1]+2*padding-reach)/stride + 1, (in[2]+2*padding-reach)/stride + 1}
}

// linear flattens x, and applies a new linear layer.
func (m *Model) linear(x, out int) int {
	in := graph.Size(m.shape(x))
	return m.layer("Linear", &nn.Linear{In: in, Out: out, NoBias: m.chance(4)}, m.reshape(x, in), out)
}

// norm applies a new batch norm.
func (m *Model) norm(x int) int {
	l := &nn.BatchNorm{Channels: m.shape(x)[0], Eps: 1e-5, Momentum: 0.1}
	if m.chance(4) {
		l.Eps, l.Momentum = 0.01, m.r.Float64()
	}
	return m.layer("BatchNorm", l, x, m.shape(x)...)
}

func (m *Model) pool(op string, x int, p nn.Pool) int {
	in := m.shape(x)
	return m.add(Step{Op: op, In: []int{x}, Pool: p, Shape: slid(in, in[0], p.Size, p.Stride, p.Padding)})
}
