package models

import (
	"cmp"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// A vit is a vision transformer, with timm's names.
type vit struct {
	ClassToken *nn.Parameter `nn:"cls_token"`
	Positions  *nn.Parameter `nn:"pos_embed"` // of the class token, and then of a square grid of patches
	Patches    *nn.Conv2d    `nn:"patch_embed.proj"`
	Blocks     nn.Sequential
	Norm       *nn.LayerNorm
	Pooler     *nn.Linear // only in a backbone from transformers
	Head       *nn.Linear // nil in a backbone
}

// A vitSize describes a transformer. Its perceptrons are four times its width.
type vitSize struct{ width, depth, heads int }

var vitSizes = map[string]vitSize{
	"tiny":  {192, 12, 3},
	"small": {384, 12, 6},
	"base":  {768, 12, 12},
	"large": {1024, 24, 16},
	"huge":  {1280, 32, 16},
}

// newEncoder returns a vit that has no blocks or head yet.
func newEncoder(width, patch, grid int, eps float64) *vit {
	return &vit{
		ClassToken: &nn.Parameter{Shape: []int{1, 1, width}, Std: 0.02},
		Positions:  &nn.Parameter{Shape: []int{1, 1 + grid*grid, width}, Std: 0.02},
		Patches:    &nn.Conv2d{In: 3, Out: width, Kernel: patch, Stride: patch},
		Norm:       layerNorm(width, eps),
	}
}

func layerNorm(width int, eps float64) *nn.LayerNorm {
	return &nn.LayerNorm{Shape: []int{width}, Eps: eps}
}

func newViT(a Architecture, size vitSize, patch int) *vit {
	eps := 1e-6
	if a.Library == transformers {
		eps = transformersViTEps
	}
	m := newEncoder(size.width, patch, a.Grid, eps)
	for range size.depth {
		m.Blocks = append(m.Blocks, newEncoderBlock(size, eps, a.Library))
	}
	if a.Pooler {
		m.Pooler = &nn.Linear{In: size.width, Out: size.width}
	}
	m.Head = newHead(size.width, a)
	return m
}

func (m *vit) Forward(x nn.Value) nn.Value {
	x = m.tokens(x).Select(0, 0)
	if m.Pooler != nil {
		x = m.Pooler.Forward(x).Tanh()
	}
	return classify(m.Head, x)
}

// tokens returns the features of the class token, and then of each patch.
func (m *vit) tokens(x nn.Value) nn.Value {
	x = m.Patches.Forward(x)
	shape := x.Shape()
	if shape == nil {
		return x
	}
	width := shape[0]
	x = m.ClassToken.Value(x).Reshape(1, width).Concat(x.Reshape(width, -1).Transpose(0, 1))
	x = x.Add(m.positions(x, shape[1], shape[2]))
	return m.Norm.Forward(m.Blocks.Forward(x))
}

// positions returns the position embeddings for a grid of patches. For another grid than the weights have, it
// interpolates them as transformers does.
func (m *vit) positions(x nn.Value, rows, columns int) nn.Value {
	count, width := m.Positions.Shape[1], m.Positions.Shape[2]
	all := m.Positions.Value(x).Reshape(count, width)
	side := gridSide(count)
	if rows == side && columns == side {
		return all
	}
	grid := all.Slice(0, 1, count).Transpose(0, 1).Reshape(width, side, side)
	grid = grid.Interpolate(rows, columns, "bicubic")
	return all.Slice(0, 0, 1).Concat(grid.Reshape(width, -1).Transpose(0, 1))
}

// gridSide returns the side of the grid of patches, given the number of tokens.
func gridSide(tokens int) int { return int(math.Sqrt(float64(max(tokens-1, 0)))) }

// An encoderBlock is attention and then a perceptron, each on a residual branch that begins with a norm.
type encoderBlock struct {
	Norm1  *nn.LayerNorm
	Attn   *attention
	Scale1 *nn.Parameter `nn:"ls1.gamma"` // nil unless the branches are scaled
	Norm2  *nn.LayerNorm
	MLP    nn.Module
	Scale2 *nn.Parameter `nn:"ls2.gamma"`
}

func newEncoderBlock(size vitSize, eps float64, library string) *encoderBlock {
	linear := func(in, out int) *nn.Linear { return &nn.Linear{In: in * size.width, Out: out * size.width} }
	attn := &attention{heads: size.heads, Proj: linear(1, 1)}
	if library == transformers {
		attn.Q, attn.K, attn.V = linear(1, 1), linear(1, 1), linear(1, 1)
	} else {
		attn.QKV = linear(1, 3)
	}
	return &encoderBlock{
		Norm1: layerNorm(size.width, eps),
		Attn:  attn,
		Norm2: layerNorm(size.width, eps),
		MLP:   &perceptron{FC1: linear(1, 4), FC2: linear(4, 1)},
	}
}

func (b *encoderBlock) Forward(x nn.Value) nn.Value {
	x = x.Add(scaled(b.Attn.Forward(b.Norm1.Forward(x)), b.Scale1))
	return x.Add(scaled(b.MLP.Forward(b.Norm2.Forward(x)), b.Scale2))
}

// scaled multiplies x's last axis by a scale, if there is one.
func scaled(x nn.Value, scale *nn.Parameter) nn.Value {
	if scale == nil {
		return x
	}
	return x.Mul(scale.Value(x))
}

// An attention is self-attention with several heads.
type attention struct {
	QKV     *nn.Linear // timm has one layer for all three
	Q, K, V *nn.Linear // and transformers one for each
	Proj    *nn.Linear
	heads   int
}

func (a *attention) Forward(x nn.Value) nn.Value {
	var qkv []nn.Value
	if a.QKV != nil {
		qkv = a.QKV.Forward(x).Chunk(3, -1)
	} else {
		qkv = []nn.Value{a.Q.Forward(x), a.K.Forward(x), a.V.Forward(x)}
	}
	width := a.Proj.In
	for i, v := range qkv {
		qkv[i] = v.Reshape(-1, a.heads, width/a.heads).Transpose(0, 1)
	}
	x = qkv[0].Attention(qkv[1], qkv[2])
	return a.Proj.Forward(x.Transpose(0, 1).Reshape(-1, width))
}

// A perceptron is two layers with a GELU between them.
type perceptron struct{ FC1, FC2 nn.Module }

func (p *perceptron) Forward(x nn.Value) nn.Value { return p.FC2.Forward(p.FC1.Forward(x).GELU()) }

// vitFamilies returns the sizes that have published weights.
func vitFamilies() []family {
	var all []family
	for _, size := range []string{"tiny", "small", "base", "large"} {
		all = append(all, vitFamily(size, 16, 224), vitFamily(size, 16, 384))
		if size != "tiny" {
			all = append(all, vitFamily(size, 32, 224), vitFamily(size, 32, 384))
		}
	}
	return append(all, vitFamily("small", 8, 224), vitFamily("base", 8, 224), vitFamily("huge", 14, 224))
}

// vitName returns timm's name for a transformer. One for images of any unusual side goes by the name for 224.
func vitName(size string, patch, side int) string {
	if side != 384 || patch < 16 {
		side = 224
	}
	return fmt.Sprintf("vit_%s_patch%d_%d", size, patch, side)
}

func vitFamily(size string, patch, side int) family {
	name := vitName(size, patch, side)
	return family{
		name: name,
		build: func(a *Architecture) (nn.Module, error) {
			a.Grid = cmp.Or(a.Grid, side/patch)
			err := a.setImageNetDefaults()
			return newViT(*a, vitSizes[size], patch), err
		},
		resembles: func(w stateDict) bool {
			return isEncoder(w, vitSizes[size], patch) && !has(w, "mask_token") &&
				vitName(size, patch, patch*gridOf(w)) == name
		},
		readSizes: func(a *Architecture, w stateDict) {
			a.Grid = gridOf(w)
			a.Pooler = a.Backbone && has(w, "pooler.weight")
			if !a.Backbone { // some classifiers' files have a pooler too, which transformers passes over
				delete(w, "pooler.weight")
				delete(w, "pooler.bias")
			}
			if has(w, "blocks.0.attn.q.weight") {
				a.Library = transformers
			}
		},
		preprocess: func() vision.Preprocess {
			p := vision.Preprocess{Resize: side, Crop: side, Mean: halves(), Std: halves(), Bicubic: true}
			if side == 224 {
				p.Resize = 248 // the crop takes 90%
			}
			return p
		},
		traits:            traits.LayerNorm,
		head:              "head",
		timmPool:          "token",
		transformersNames: func() map[string]string { return transformersViTNames(vitSizes[size].depth) },
	}
}

// isEncoder reports whether a state dict has the width, the depth and the patches of a transformer.
func isEncoder(w stateDict, size vitSize, patch int) bool {
	return hasShape(w, "patch_embed.proj.weight", size.width, 3, patch, patch) &&
		hasShape(w, "cls_token", 1, 1, size.width) &&
		count(w, "blocks.%d.norm1.weight") == size.depth
}

// gridOf returns the side of the grid of patches that a state dict has positions for, or 0.
func gridOf(w stateDict) int { return gridSide(sizeOf(w, "pos_embed", 1)) }
