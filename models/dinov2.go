package models

import (
	"cmp"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// A dinov2 is a vision transformer whose residual branches are scaled. Its head sees the patches' mean too.
type dinov2 struct {
	*vit
	MaskToken *nn.Parameter `nn:"mask_token"` // only pretraining reads it
}

const (
	dinov2Patch = 14
	dinov2Grid  = 37 // it was trained on images of 518 pixels at the end
	dinov2Eps   = 1e-6
	dinov2Giant = "giant" // the size whose perceptrons are gated
)

var dinov2Sizes = map[string]vitSize{
	"small":     vitSizes["small"],
	"base":      vitSizes["base"],
	"large":     vitSizes["large"],
	dinov2Giant: {1536, 40, 24},
}

func newDINOv2(a Architecture, sizeName string) *dinov2 {
	size := dinov2Sizes[sizeName]
	m := &dinov2{
		vit:       newEncoder(size.width, dinov2Patch, a.Grid, dinov2Eps),
		MaskToken: &nn.Parameter{Shape: []int{1, size.width}, Frozen: true},
	}
	for range size.depth {
		b := newEncoderBlock(size, dinov2Eps, transformers)
		b.Scale1 = &nn.Parameter{Shape: []int{size.width}, Mean: 1}
		b.Scale2 = &nn.Parameter{Shape: []int{size.width}, Mean: 1}
		if sizeName == dinov2Giant {
			hidden := size.width * 8 / 3 // which leaves it as many weights as a plain one has
			b.MLP = &swiGLU{
				In:  &nn.Linear{In: size.width, Out: 2 * hidden},
				Out: &nn.Linear{In: hidden, Out: size.width},
			}
		}
		m.Blocks = append(m.Blocks, b)
	}
	m.Head = newHead(2*size.width, a)
	return m
}

func (m *dinov2) Forward(x nn.Value) nn.Value {
	x = m.tokens(x)
	class := x.Select(0, 0)
	if m.Head == nil || x.Shape() == nil {
		return class
	}
	patches := x.Slice(0, 1, x.Shape()[0])
	return m.Head.Forward(class.Concat(patches.Mean(0)))
}

// A swiGLU is a perceptron in which one half of the hidden values gates the other.
type swiGLU struct{ In, Out *nn.Linear }

func (p *swiGLU) Forward(x nn.Value) nn.Value {
	halves := p.In.Forward(x).Chunk(2, -1)
	return p.Out.Forward(halves[0].SiLU().Mul(halves[1]))
}

func dinov2Families() []family {
	return []family{dinov2Family("small"), dinov2Family("base"), dinov2Family("large"), dinov2Family(dinov2Giant)}
}

func dinov2Name(size string) string { return "dinov2_" + size }

func dinov2Family(size string) family {
	return family{
		name: dinov2Name(size),
		build: func(a *Architecture) (nn.Module, error) {
			a.Library = transformers
			a.Grid = cmp.Or(a.Grid, dinov2Grid)
			err := a.setImageNetDefaults()
			return newDINOv2(*a, size), err
		},
		resembles: func(w stateDict) bool {
			return isEncoder(w, dinov2Sizes[size], dinov2Patch) && has(w, "blocks.0.ls1.gamma") &&
				has(w, "blocks.0.attn.q.weight")
		},
		readSizes: func(a *Architecture, w stateDict) { a.Grid = gridOf(w) },
		preprocess: func() vision.Preprocess {
			p := bicubicImageNet()
			p.Transformers = true
			return p
		},
		traits:            traits.DINOv2,
		head:              "head",
		transformersNames: func() map[string]string { return transformersDINOv2Names(dinov2Sizes[size].depth) },
	}
}
