package randnet

// This file draws the details of parts, and which layers are frozen.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/nn"
)

// layerTypes are the operations that have weights.
var layerTypes = []string{"Conv2d", "Linear", "BatchNorm", "LayerNorm", "Table"}

// Freeze freezes each layer with a chance of one in n. If only is not empty, it is the one type to consider.
// It leaves at least one layer to train.
func (m *Model) Freeze(n int, only string) *Model {
	frozen := map[int]bool{}
	for _, s := range m.Steps {
		if only != "" && s.Op != only || !m.chance(n) || !slices.Contains(layerTypes, s.Op) {
			continue
		}
		frozen[s.Layer] = true
		if len(frozen) == len(m.Layers) {
			break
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
		case "Table":
			m.Layers[s.Layer].(*Table).Weight.Frozen = true
		}
	}
	return m
}

// width draws a count of channels, often next to a multiple of the vector width.
func (m *Model) width() int { return m.pick(1, 2, 3, 7, 8, 9, 16, 17, 24, 31, 40, 50) }

// project applies a new 1×1 convolution.
func (m *Model) project(x, channels int) int { return m.conv(x, &nn.Conv2d{Out: channels, Kernel: 1}) }

// window draws a convolution, for conv to complete.
func (m *Model) window(out, groups int) *nn.Conv2d {
	return &nn.Conv2d{
		Out:      out,
		Kernel:   m.pick(1, 2, 3, 3, 4, 5),
		Stride:   m.pick(1, 1, 2, 2, 3, 5),
		Padding:  m.pick(0, 0, 1, 1, 2, 4),
		Dilation: m.pick(1, 1, 2, 3),
		Groups:   groups,
		NoBias:   m.chance(3),
	}
}

func (m *Model) layerNorm(x, firstAxis int) int {
	return m.layer("LayerNorm", &nn.LayerNorm{Shape: m.shape(x)[firstAxis:], Eps: 1e-5}, x, m.shape(x)...)
}

// tilingPool is a max pool whose windows lie side by side.
func (m *Model) tilingPool(x int) int {
	size := min(m.pick(2, 3), slices.Min(m.shape(x)[1:]))
	return m.pool("MaxPool", x, nn.Pool{Size: size, Stride: size})
}

// anyPool applies a pool with a random window.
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
