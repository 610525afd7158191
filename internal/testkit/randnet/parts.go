package randnet

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/nn"
)

// Parts are the pieces of models, by name. Each takes images and gives images. Most begin with a small convolution,
// whose gradient shows that of their input.
var Parts = map[string]func(m *Model, x int) int{
	"conv": func(m *Model, x int) int {
		if !m.chance(4) {
			x = m.project(x, m.width())
		}
		return m.conv(x, m.window(m.width(), 1))
	},
	"narrow": func(m *Model, x int) int {
		for range 1 + m.r.IntN(3) {
			l := m.window(1+m.r.IntN(7), 1)
			l.Dilation = 1
			if x = m.conv(x, l); m.chance(2) {
				x = m.tiles(x)
			}
		}
		return x
	},
	"broad": func(m *Model, x int) int {
		return m.conv(m.project(x, m.pick(129, 256, 300)), &nn.Conv2d{Out: m.pick(7, 65, 257, 300), Kernel: m.pick(1, 1, 2), Stride: m.pick(1, 2)})
	},
	"groups": func(m *Model, x int) int {
		groups := m.pick(2, 3, 4, 6)
		return m.conv(m.project(x, groups*m.pick(1, 3, 4, 8, 16, 24)), m.window(groups*m.pick(1, 5, 8, 16, 24, 40), groups))
	},
	"depthwise": func(m *Model, x int) int {
		c := m.pick(3, 13, 32, 40, 48, 96)
		return m.conv(m.project(x, c), m.window(c*m.pick(1, 1, 2), c))
	},
	"winograd": func(m *Model, x int) int {
		if x == 0 {
			m.Input = []int{3, 5 + m.r.IntN(14), 5 + m.r.IntN(14)}
		}
		x = m.conv(m.project(x, m.pick(32, 48, 64, 80)), &nn.Conv2d{Out: m.pick(32, 48, 64, 96), Kernel: 3, Padding: m.r.IntN(3), NoBias: m.chance(2)})
		if m.chance(4) {
			x = m.tiles(x)
		}
		return x
	},
	"long": func(m *Model, x int) int {
		if x != 0 {
			return m.project(x, 9)
		}
		if m.Input = []int{3, 1 + m.r.IntN(4), m.pick(205, 230, 420, 850)}; m.chance(4) {
			slices.Reverse(m.Input[1:])
		}
		if m.chance(3) {
			return m.conv(m.project(x, 32), &nn.Conv2d{Out: 48, Kernel: 3, Padding: 1})
		}
		return m.conv(m.project(x, m.pick(3, 9)), m.window(m.pick(8, 11), 1))
	},
	"linear": func(m *Model, x int) int {
		x = m.linear(m.linear(x, m.pick(1, 7, 50, 300)), m.pick(9, 64, 257, 300))
		if m.chance(2) {
			x = m.apply("ReLU", m.norm(x))
		}
		return m.reshape(m.linear(x, 60), 3, 4, 5)
	},
	"batchnorm": func(m *Model, x int) int {
		if x = m.norm(m.project(x, m.pick(m.width(), m.width(), 300))); m.chance(2) {
			x = m.apply("ReLU", x)
		}
		return m.project(x, m.width())
	},
	"layernorm": func(m *Model, x int) int { return m.layerNorm(m.project(x, m.width()), m.r.IntN(2)) },
	"maxpool":   func(m *Model, x int) int { return m.anyPool("MaxPool", m.project(x, m.width())) },
	"avgpool":   func(m *Model, x int) int { return m.anyPool("AvgPool", m.project(x, m.width())) },
	"adaptive": func(m *Model, x int) int {
		return m.adaptive(m.project(x, m.width()), 1+m.r.IntN(7), 1+m.r.IntN(7))
	},
	"activations": func(m *Model, x int) int {
		x = m.project(x, 1+m.width())
		var all []int
		for _, op := range []string{"ReLU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softmax", "LogSoftmax"} {
			all = append(all, m.apply(op, x))
		}
		m.r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		return m.concat(all[:1+m.r.IntN(4)]...)
	},
	"dropout": func(m *Model, x int) int { // the gradient of the norm's bias shows the mask
		return m.project(m.apply("Dropout", m.layerNorm(m.project(x, 1+m.width()), 0)), m.width())
	},
	"join": func(m *Model, x int) int {
		c := m.width()
		values := []int{m.project(x, c), m.project(x, c)}
		some := func() int { return values[m.r.IntN(len(values))] }
		for range 6 {
			values = append(values, []func() int{
				func() int { return m.apply("Add", some(), some()) }, func() int { return m.apply("Add", len(m.Steps), some()) },
				func() int { return m.apply("Mul", some(), m.apply("Tanh", some())) }, func() int { return m.project(some(), c) },
			}[m.r.IntN(4)]())
		}
		return m.concat(values[len(values)-1], x, some())
	},
	"strided": func(m *Model, x int) int { // the gradient that the convolution adds to is still needed afterwards
		if x == 0 && !m.chance(4) {
			m.Input = []int{2, 3, m.pick(620, 631)}
		}
		c := m.pick(3, 8, 17)
		other, x := m.project(x, c), m.project(x, c)
		y := m.conv(x, &nn.Conv2d{Out: c + 8, Kernel: m.pick(1, 2, 3), Stride: m.pick(2, 3), Padding: m.r.IntN(2)})
		return m.concat(y, m.adaptive(m.apply("Add", x, other), m.shape(y)[1], m.shape(y)[2]))
	},
	"reshape": func(m *Model, x int) int {
		x = m.project(x, 1+m.width())
		s := m.shape(x)
		return m.reshape(m.apply("Softmax", m.reshape(x, s[0]*s[1], s[2])), s[2], s[0], s[1])
	},
	"residual": func(m *Model, x int) int {
		x = m.project(x, m.pick(5, 12, 32, 48, 64))
		for range 1 + m.r.IntN(2) {
			c, stride, short := m.shape(x)[0], m.pick(1, 1, 2), x
			y := m.apply("ReLU", m.norm(m.conv(x, &nn.Conv2d{Out: c, Kernel: 3, Stride: stride, Padding: 1, NoBias: true})))
			y = m.norm(m.conv(y, &nn.Conv2d{Out: c, Kernel: 3, Padding: 1, NoBias: m.chance(2)}))
			if stride > 1 {
				short = m.norm(m.conv(x, &nn.Conv2d{Out: c, Kernel: 1, Stride: stride, NoBias: true}))
			}
			if x = m.apply("Add", y, short); !m.chance(4) {
				x = m.apply("ReLU", x)
			}
		}
		return x
	},
	"excite": func(m *Model, x int) int {
		x = m.apply("SiLU", m.project(x, m.width()))
		gate := m.project(m.apply("ReLU", m.project(m.adaptive(x, 1, 1), m.width())), m.shape(x)[0])
		return m.apply("Add", m.apply("Mul", x, m.apply("Sigmoid", gate)), gate)
	},
	"twice": func(m *Model, x int) int {
		c := m.pick(4, 12, 32, 64)
		x = m.project(x, c)
		l := &nn.Conv2d{Out: c, Kernel: 3, Padding: 1, Groups: m.pick(1, 1, 2, c)}
		first := m.norm(m.conv(x, l))
		norm := m.Layers[len(m.Layers)-1]
		second := m.layer("BatchNorm", norm, m.conv(m.apply("Tanh", x), l), m.shape(x)...)
		return m.conv(m.anyPool("AvgPool", m.apply("Add", first, second)), l)
	},
}

// Names returns the names of the parts, in order.
func Names() []string { return slices.Sorted(maps.Keys(Parts)) }

// Mixed draws a model of a few parts, and avoids some.
func Mixed(seed uint64, avoid ...string) *Model {
	names := slices.DeleteFunc(Names(), func(name string) bool { return name == "long" || name == "strided" || slices.Contains(avoid, name) })
	r := mix.Rand(seed, "parts")
	return New(seed, names[seed%uint64(len(names))], names[r.IntN(len(names))])
}

// Freeze freezes each layer with a chance of one in n. If only is not empty, it is the one type to consider.
func (m *Model) Freeze(n int, only string) *Model {
	for _, s := range m.Steps {
		if only != "" && s.Op != only || !m.chance(n) {
			continue
		}
		switch s.Op {
		case "Conv2d":
			m.Layers[s.Layer].(*nn.Conv2d).Frozen = true
		case "Linear":
			m.Layers[s.Layer].(*nn.Linear).Frozen = true
		case "BatchNorm":
			m.Layers[s.Layer].(*nn.BatchNorm).Frozen = true
		case "LayerNorm":
			m.Layers[s.Layer].(*nn.LayerNorm).Frozen = true
		}
	}
	return m
}

func (m *Model) width() int { return m.pick(1, 2, 3, 7, 8, 9, 16, 17, 24, 31, 40, 50) }

func (m *Model) project(x, channels int) int { return m.conv(x, &nn.Conv2d{Out: channels, Kernel: 1}) }

func (m *Model) window(out, groups int) *nn.Conv2d {
	return &nn.Conv2d{
		Out: out, Kernel: m.pick(1, 2, 3, 3, 4, 5), Stride: m.pick(1, 1, 2, 2, 3, 5), Padding: m.pick(0, 0, 1, 1, 2, 4),
		Dilation: m.pick(1, 1, 2, 3), Groups: groups, NoBias: m.chance(3),
	}
}

func (m *Model) layerNorm(x, firstAxis int) int {
	return m.layer("LayerNorm", &nn.LayerNorm{Shape: m.shape(x)[firstAxis:], Eps: 1e-5}, x, m.shape(x)...)
}

// tiles is a max pool whose windows lie side by side.
func (m *Model) tiles(x int) int {
	size := min(m.pick(2, 3), slices.Min(m.shape(x)[1:]))
	return m.pool("MaxPool", x, nn.Pool{Size: size, Stride: size})
}

func (m *Model) anyPool(op string, x int) int {
	size := min(1+m.r.IntN(5), slices.Min(m.shape(x)[1:]))
	return m.pool(op, x, nn.Pool{Size: size, Stride: 1 + m.r.IntN(3), Padding: m.r.IntN(size/2 + 1)})
}

func (m *Model) adaptive(x, height, width int) int {
	return m.add(Step{Op: "AdaptiveAvgPool", In: []int{x}, Shape: []int{m.shape(x)[0], height, width}})
}

func (m *Model) concat(in ...int) int {
	shape := slices.Clone(m.shape(in[0]))
	for _, x := range in[1:] {
		shape[0] += m.shape(x)[0]
	}
	return m.add(Step{Op: "Concat", In: in, Shape: shape})
}
