package randnet

// This file has the parts that transformers, ConvNeXts and mobile networks are made of.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/nn"
)

// A Table is a weight that belongs to no layer.
type Table struct{ Weight *nn.Parameter }

// Forward returns the weight for each row of x.
func (t *Table) Forward(x nn.Value) nn.Value { return t.Weight.Value(x) }

// transformerPart is a vision transformer of one block, whose tokens become pixels again.
func transformerPart(m *Model, x int) int {
	heads := m.pick(1, 2, 3)
	width := heads * m.pick(3, 8, 16, 20)
	x = m.conv(x, &nn.Conv2d{Out: width, Kernel: 2, Stride: 2})
	rows, columns := m.shape(x)[1], m.shape(x)[2]

	x = m.concat(m.table(x, 1, width), m.tokens(x))
	x = m.apply("Add", x, m.positions(x, rows, columns))
	x = m.apply("Add", x, m.scaled(m.attend(m.layerNorm(x, 1), heads)))
	x = m.apply("Add", x, m.scaled(m.perceptron(m.layerNorm(x, 1))))

	class, patches := m.slice(x, 0, 0, 1), m.slice(x, 0, 1, 1+rows*columns)
	switch m.r.IntN(3) {
	case 0: // as ViT, which reads one token
		return m.reshape(class, width, 1, 1)
	case 1: // as DINOv2
		mean := m.add(Step{Op: "Mean", In: []int{patches}, Shape: []int{width}})
		return m.concat(m.reshape(class, width, 1, 1), m.reshape(mean, width, 1, 1))
	}
	return m.reshape(m.permute(patches, 1, 0), width, rows, columns)
}

// positions returns a table for a class token and a grid of patches, which may be interpolated from another grid.
func (m *Model) positions(x, rows, columns int) int {
	width := m.shape(x)[1]
	if m.chance(2) {
		return m.table(x, 1+rows*columns, width)
	}
	const side = 3
	all := m.table(x, 1+side*side, width)
	grid := m.reshape(m.permute(m.slice(all, 0, 1, 1+side*side), 1, 0), width, side, side)
	grid = m.add(Step{Op: "Bicubic", In: []int{grid}, Shape: []int{width, rows, columns}})
	return m.concat(m.slice(all, 0, 0, 1), m.tokens(grid))
}

// attend is self-attention. Its queries, keys and values come from one layer or from three.
func (m *Model) attend(x, heads int) int {
	tokens, width := m.shape(x)[0], m.shape(x)[1]
	var qkv []int
	if m.chance(2) {
		all := m.dense(x, 3*width)
		for i := range 3 {
			qkv = append(qkv, m.slice(all, 1, i*width, (i+1)*width))
		}
	} else {
		qkv = []int{m.dense(x, width), m.dense(x, width), m.dense(x, width)}
	}
	for i, v := range qkv {
		qkv[i] = m.permute(m.reshape(v, tokens, heads, width/heads), 1, 0, 2)
	}
	x = m.permute(m.apply("Attention", qkv...), 1, 0, 2)
	return m.dense(m.reshape(x, tokens, width), width)
}

// convNeXtPart is a block of ConvNeXt.
func convNeXtPart(m *Model, x int) int {
	channels := m.pick(5, 16, 24, 40)
	x = m.project(x, channels)
	y := m.conv(x, &nn.Conv2d{Out: channels, Kernel: 7, Padding: 3, Groups: channels})
	y = m.scaled(m.perceptron(m.layerNorm(m.permute(y, 1, 2, 0), 2)))
	return m.apply("Add", x, m.permute(y, 2, 0, 1))
}

// invertedPart is a block of MobileNetV3 or of EfficientNet.
func invertedPart(m *Model, x int) int {
	activation := []string{"HardSwish", "SiLU", "ReLU6"}[m.r.IntN(3)]
	gate := []string{"HardSigmoid", "Sigmoid"}[m.r.IntN(2)]
	channels, size := m.pick(12, 16, 40, 72), m.pick(3, 5)
	stem := &nn.Conv2d{Out: m.pick(8, 11, 24), Kernel: 1}
	if m.shape(x)[0] == 1 { // a 1×1 layer would leave some channels almost constant, whose rounding a norm magnifies
		stem.Kernel, stem.Padding = 3, 1
	}
	x = m.conv(x, stem)

	y := m.apply(activation, m.norm(m.project(x, channels)))
	depthwise := &nn.Conv2d{Out: channels, Kernel: size, Padding: size / 2, Stride: m.pick(1, 2), Groups: channels}
	depthwise.NoBias = true
	y = m.apply(activation, m.norm(m.conv(y, depthwise)))
	squeezed := m.apply("SiLU", m.project(m.adaptive(y, 1, 1), channels/4))
	y = m.apply("Mul", y, m.apply(gate, m.project(squeezed, channels)))
	y = m.norm(m.project(y, m.shape(x)[0]))
	if depthwise.Stride > 1 {
		return y
	}
	return m.apply("Add", y, x)
}

// table adds a weight of its own. It takes any value.
func (m *Model) table(x int, shape ...int) int {
	return m.layer("Table", &Table{&nn.Parameter{Shape: shape, Std: 0.5}}, x, shape...)
}

// scaled multiplies the last axis by a new weight.
func (m *Model) scaled(x int) int { return m.apply("Mul", x, m.table(x, m.last(x))) }

// dense applies a new linear layer to the last axis.
func (m *Model) dense(x, out int) int {
	shape := slices.Clone(m.shape(x))
	shape[len(shape)-1] = out
	return m.layer("Linear", &nn.Linear{In: m.last(x), Out: out}, x, shape...)
}

func (m *Model) perceptron(x int) int {
	return m.dense(m.apply("GELU", m.dense(x, 2*m.last(x))), m.last(x))
}

// tokens makes a token of each pixel.
func (m *Model) tokens(x int) int {
	s := m.shape(x)
	return m.permute(m.reshape(x, s[0], s[1]*s[2]), 1, 0)
}

func (m *Model) permute(x int, axes ...int) int {
	var shape []int
	for _, axis := range axes {
		shape = append(shape, m.shape(x)[axis])
	}
	return m.add(Step{Op: "Permute", In: []int{x}, Args: axes, Shape: shape})
}

func (m *Model) slice(x, axis, start, end int) int {
	shape := slices.Clone(m.shape(x))
	shape[axis] = end - start
	return m.add(Step{Op: "Slice", In: []int{x}, Args: []int{axis, start, end}, Shape: shape})
}

// last returns the size of the last axis.
func (m *Model) last(x int) int { return m.shape(x)[len(m.shape(x))-1] }
