package randnet

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/nn"
)

// Parts are the pieces of models, by name. Each adds steps to a model that take the images x, and returns their result,
// which is images too. Most begin with a 1×1 convolution, whose weight's gradient depends on the input gradient of the
// operation under test, and so checks it. A part that comes first, with an x of 0, may choose the model's input.
var Parts = map[string]func(m *Model, x int) int{
	"conv":        convPart,
	"narrow":      narrowPart,
	"broad":       broadPart,
	"groups":      groupsPart,
	"depthwise":   depthwisePart,
	"winograd":    winogradPart,
	"long":        longPart,
	"linear":      linearPart,
	"batchnorm":   batchNormPart,
	"layernorm":   layerNormPart,
	"maxpool":     maxPoolPart,
	"avgpool":     avgPoolPart,
	"adaptive":    adaptivePart,
	"activations": activationsPart,
	"dropout":     dropoutPart,
	"join":        joinPart,
	"strided":     stridedPart,
	"reshape":     reshapePart,
	"residual":    residualPart,
	"excite":      excitePart,
	"inverted":    invertedPart,
	"twice":       twicePart,
	"transformer": transformerPart,
	"convnext":    convNeXtPart,
	"banded":      bandedPart,
}

// convPart is a convolution with any window.
func convPart(m *Model, x int) int {
	if !m.chance(4) {
		x = m.project(x, m.width())
	}
	return m.conv(x, m.window(m.width(), 1))
}

// narrowPart has convolutions of fewer than 8 channels, for which the CPU has a layout of its own.
func narrowPart(m *Model, x int) int {
	for range 1 + m.r.IntN(3) {
		l := m.window(1+m.r.IntN(7), 1)
		l.Dilation = 1
		x = m.conv(x, l)
		if m.chance(2) {
			x = m.tilingPool(x)
		}
	}
	return x
}

// broadPart is a convolution with hundreds of channels.
func broadPart(m *Model, x int) int {
	x = m.project(x, m.pick(129, 256, 300))
	return m.conv(x, &nn.Conv2d{Out: m.pick(7, 65, 257, 300), Kernel: m.pick(1, 1, 2), Stride: m.pick(1, 2)})
}

func groupsPart(m *Model, x int) int {
	groups := m.pick(2, 3, 4, 6)
	x = m.project(x, groups*m.pick(1, 3, 4, 8, 16, 24))
	return m.conv(x, m.window(groups*m.pick(1, 5, 8, 16, 24, 40), groups))
}

func depthwisePart(m *Model, x int) int {
	channels := m.pick(3, 13, 32, 40, 48, 96)
	x = m.project(x, channels)
	return m.conv(x, m.window(channels*m.pick(1, 1, 2), channels))
}

// winogradPart is a 3×3 convolution with enough channels for Winograd's method.
func winogradPart(m *Model, x int) int {
	if x == 0 {
		m.Input = []int{3, 5 + m.r.IntN(14), 5 + m.r.IntN(14)}
	}
	x = m.project(x, m.pick(32, 48, 64, 80))
	x = m.conv(x, &nn.Conv2d{Out: m.pick(32, 48, 64, 96), Kernel: 3, Padding: m.r.IntN(3), NoBias: m.chance(2)})
	if m.chance(4) {
		x = m.tilingPool(x)
	}
	return x
}

// longPart, if it comes first, convolves images with one side of hundreds of pixels.
func longPart(m *Model, x int) int {
	if x != 0 {
		return m.project(x, 9)
	}
	m.Input = []int{3, 1 + m.r.IntN(4), m.pick(205, 230, 420, 850)}
	if m.chance(4) {
		slices.Reverse(m.Input[1:])
	}
	if m.chance(3) {
		return m.conv(m.project(x, 32), &nn.Conv2d{Out: 48, Kernel: 3, Padding: 1})
	}
	x = m.project(x, m.pick(3, 9))
	return m.conv(x, m.window(m.pick(8, 11), 1))
}

func linearPart(m *Model, x int) int {
	x = m.linear(x, m.pick(1, 7, 50, 300))
	x = m.linear(x, m.pick(9, 64, 257, 300))
	if m.chance(2) {
		x = m.apply("ReLU", m.norm(x))
	}
	return m.reshape(m.linear(x, 60), 3, 4, 5)
}

func batchNormPart(m *Model, x int) int {
	x = m.project(x, m.pick(m.width(), m.width(), 300))
	x = m.norm(x)
	if m.chance(2) {
		x = m.apply("ReLU", x)
	}
	return m.project(x, m.width())
}

func layerNormPart(m *Model, x int) int { return m.layerNorm(m.project(x, m.width()), m.r.IntN(2)) }

func maxPoolPart(m *Model, x int) int { return m.anyPool("MaxPool", m.project(x, m.width())) }

func avgPoolPart(m *Model, x int) int { return m.anyPool("AvgPool", m.project(x, m.width())) }

func adaptivePart(m *Model, x int) int {
	x = m.project(x, m.width())
	return m.adaptive(x, 1+m.r.IntN(7), 1+m.r.IntN(7))
}

// activationsPart applies every activation, and keeps the results of a few.
func activationsPart(m *Model, x int) int {
	x = m.project(x, 1+m.width())
	var all []int
	for _, op := range []string{"ReLU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softmax", "LogSoftmax"} {
		all = append(all, m.apply(op, x))
	}
	m.r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return m.concat(all[:1+m.r.IntN(4)]...)
}

// dropoutPart puts a layer norm before the dropout, since the gradient of its bias shows the mask.
func dropoutPart(m *Model, x int) int {
	x = m.project(x, 1+m.width())
	x = m.apply("Dropout", m.layerNorm(x, 0))
	return m.project(x, m.width())
}

// joinPart is a random graph of sums and products, in which a value may have any number of readers.
func joinPart(m *Model, x int) int {
	channels := m.width()
	values := []int{m.project(x, channels), m.project(x, channels)}
	some := func() int { return values[m.r.IntN(len(values))] }
	for range 6 {
		var next int
		switch m.r.IntN(4) {
		case 0:
			next = m.apply("Add", some(), some())
		case 1:
			next = m.apply("Add", len(m.Steps), some()) // the latest value
		case 2:
			next = m.apply("Mul", some(), m.apply("Tanh", some()))
		case 3:
			next = m.project(some(), channels)
		}
		values = append(values, next)
	}
	return m.concat(values[len(values)-1], x, some())
}

// stridedPart has a strided convolution whose input gradient is added to another, which is still needed afterwards.
func stridedPart(m *Model, x int) int {
	if x == 0 && !m.chance(4) {
		m.Input = []int{2, 3, m.pick(620, 631)}
	}
	channels := m.pick(3, 8, 17)
	other := m.project(x, channels)
	x = m.project(x, channels)
	y := m.conv(x, &nn.Conv2d{Out: channels + 8, Kernel: m.pick(1, 2, 3), Stride: m.pick(2, 3), Padding: m.r.IntN(2)})
	sum := m.apply("Add", x, other)
	return m.concat(y, m.adaptive(sum, m.shape(y)[1], m.shape(y)[2]))
}

func reshapePart(m *Model, x int) int {
	x = m.project(x, 1+m.width())
	s := m.shape(x)
	x = m.apply("Softmax", m.reshape(x, s[0]*s[1], s[2]))
	return m.reshape(x, s[2], s[0], s[1])
}

// residualPart is one or two of ResNet's basic blocks.
func residualPart(m *Model, x int) int {
	x = m.project(x, m.pick(5, 12, 32, 48, 64))
	for range 1 + m.r.IntN(2) {
		channels := m.shape(x)[0]
		stride := m.pick(1, 1, 2)
		y := m.conv(x, &nn.Conv2d{Out: channels, Kernel: 3, Stride: stride, Padding: 1, NoBias: true})
		y = m.apply("ReLU", m.norm(y))
		y = m.norm(m.conv(y, &nn.Conv2d{Out: channels, Kernel: 3, Padding: 1, NoBias: m.chance(2)}))

		shortcut := x
		if stride > 1 {
			shortcut = m.norm(m.conv(x, &nn.Conv2d{Out: channels, Kernel: 1, Stride: stride, NoBias: true}))
		}
		x = m.apply("Add", y, shortcut)
		if !m.chance(4) {
			x = m.apply("ReLU", x)
		}
	}
	return x
}

// excitePart is a squeeze-and-excitation block, which broadcasts one pixel over images.
func excitePart(m *Model, x int) int {
	x = m.apply("SiLU", m.project(x, m.width()))
	squeezed := m.project(m.adaptive(x, 1, 1), m.width())
	gate := m.project(m.apply("ReLU", squeezed), m.shape(x)[0])
	gated := m.apply("Mul", x, m.apply("Sigmoid", gate))
	return m.apply("Add", gated, gate)
}

// bandedPart is a block or two of a mobile network. If it comes first, its images are too large for one band.
func bandedPart(m *Model, x int) int {
	if x == 0 {
		m.Input = []int{3, 17 + m.r.IntN(14), 17 + m.r.IntN(14)}
	}
	norm := func(x int) int {
		if m.chance(4) { // as where an exporter has folded it
			return x
		}
		return m.norm(x)
	}
	x = m.project(x, m.pick(8, 16, 24))
	for range 1 + m.r.IntN(2) {
		hidden, activation := m.pick(72, 96, 100, 160), []string{"SiLU", "GELU", "Tanh"}[m.r.IntN(3)]
		y := m.apply(activation, norm(m.project(x, hidden)))
		size := m.pick(3, 3, 5, 7, 2)
		y = m.conv(y, &nn.Conv2d{
			Out: hidden, Groups: hidden, Kernel: size, Padding: size / 2, Stride: m.pick(1, 1, 2, 2, 3),
			Dilation: m.pick(1, 1, 1, 2), NoBias: m.chance(2),
		})
		y = m.apply(activation, norm(y))
		if m.chance(2) {
			y = m.apply("Mul", y, m.apply("Sigmoid", m.project(m.adaptive(y, 1, 1), hidden)))
		}
		y = norm(m.project(y, m.shape(x)[0]))
		if slices.Equal(m.shape(x), m.shape(y)) {
			y = m.apply("Add", x, y)
		}
		x = y
	}
	return x
}

// twicePart applies one convolution three times, and one batch norm twice.
func twicePart(m *Model, x int) int {
	channels := m.pick(4, 12, 32, 64)
	x = m.project(x, channels)
	conv := &nn.Conv2d{Out: channels, Kernel: 3, Padding: 1, Groups: m.pick(1, 1, 2, channels)}
	first := m.norm(m.conv(x, conv))
	norm := m.Layers[len(m.Layers)-1]
	second := m.layer("BatchNorm", norm, m.conv(m.apply("Tanh", x), conv), m.shape(x)...)
	sum := m.apply("Add", first, second)
	return m.conv(m.anyPool("AvgPool", sum), conv)
}

// Names returns the names of the parts, in order.
func Names() []string { return slices.Sorted(maps.Keys(Parts)) }

// Mixed draws a model of two parts. Neither is among avoid, or is one that needs large images.
func Mixed(seed uint64, avoid ...string) *Model {
	names := slices.DeleteFunc(Names(), func(name string) bool {
		return name == "long" || name == "strided" || name == "banded" || slices.Contains(avoid, name)
	})
	r := mix.Rand(seed, "parts")
	return New(seed, names[seed%uint64(len(names))], names[r.IntN(len(names))])
}
