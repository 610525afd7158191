package models

// An ONNX file from elsewhere says nothing of how it is used, so that is told from its graph.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// guessUsage makes a model of a network from elsewhere, whose kind is told from its graph.
func guessUsage(net *nn.Net, c *OpenConfig) (*Model, error) {
	tensors := Info{Architecture: imported, Kind: TensorModel}
	channels, side := imageInput(net)
	if channels == 0 {
		return fromNet(tensors, net)
	}
	usual := vision.ImageNet()
	if channels == 1 {
		usual = families[convNetName].preprocess()
	}
	usual, err := usual.With(vision.Preprocess{Crop: max(side, 0)})
	if err != nil { // the side is that of no image
		return fromNet(tensors, net)
	}
	p, err := usual.With(c.Preprocess)
	if err != nil {
		return nil, err
	}

	info := Info{Architecture: imported, Kind: ImageModel, Preprocess: reduced(p)}
	if g := link.Graph(net); mayGiveScores(g) || c.Labels != nil {
		info.Kind = Classifier
		info.Softmax = slices.Contains([]graph.Op{graph.Softmax, graph.Sigmoid}, lastOperation(g))
		info.Labels = c.Labels
	}
	m, err := fromNet(info, net)
	if err == nil && m.Kind == ImageModel && side == graph.Unknown {
		err = m.checkImageSize()
	}
	if errors.Is(err, errImageSize) && c.Preprocess.Crop == 0 {
		c.noticef("It is opened as a model of tensors, since no size of image was given, and %v", err)
		return fromNet(tensors, net)
	}
	if err != nil {
		return nil, err
	}
	m.setLabels(m.Labels)
	c.noticeAssumed(p)
	return m, nil
}

// checkImageSize reports whether a graph's layers fit the images that Preprocess makes. Free sizes do not promise it.
func (m *Model) checkImageSize() error {
	g, shape := link.Graph(m.Net), m.Preprocess.Shape()
	_, err := passes.Specialize(g, map[string][]int{g.Inputs[0].Name: append([]int{1}, shape...)}, nil)
	if err != nil {
		return fmt.Errorf("%w of shape %v: %w", errImageSize, shape, err)
	}
	return nil
}

// imageInput returns the channels and the side of a network's only input, or zeros unless that can take one square
// image. The side may be graph.Unknown.
func imageInput(net *nn.Net) (channels, side int) {
	g := link.Graph(net)
	if len(g.Inputs) != 1 || g.Inputs[0].Node.DType != tensor.F32 || len(g.Inputs[0].Node.Shape) != 4 {
		return 0, 0
	}
	shape := g.Inputs[0].Node.Shape
	channels, side = shape[1], max(shape[2], shape[3])
	if channels == graph.Unknown { // as Hugging Face's exporter leaves them
		channels = convolvedChannels(g)
	}
	if !graph.Admits(shape, []int{1, channels, side, side}) || channels != 1 && channels != 3 {
		return 0, 0
	}
	return channels, side
}

// convolvedChannels returns the channels that a convolution needs of a graph's first input, or 0 if none reads it.
func convolvedChannels(g *graph.Graph) int {
	for _, n := range g.Nodes {
		if n.Op == graph.Conv && sourceOf(n.In[0], graph.Cast) == g.Inputs[0].Node {
			return n.In[1].Shape[1] * n.Attr.(graph.Window).Groups
		}
	}
	return 0
}

// mayGiveScores reports whether a graph's only output is a vector for each image, which looks like scores of
// exclusive classes, or like one logit. An embedding ends in a layer norm or a tanh, and scores of several
// independent labels in a sigmoid.
func mayGiveScores(g *graph.Graph) bool {
	if len(g.Outputs) != 1 {
		return false
	}
	out := g.Outputs[0].Node
	if out.DType != tensor.F32 || len(out.Shape) != 2 || !graph.Admits(out.Shape[:1], []int{1}) {
		return false
	}
	last := lastOperation(g)
	return last != graph.LayerNorm && last != graph.Tanh && (last != graph.Sigmoid || out.Shape[1] == 1)
}

// lastOperation returns what computes the values of a graph's first output, past any that only pass them on.
func lastOperation(g *graph.Graph) graph.Op {
	passOn := []graph.Op{graph.Reshape, graph.Squeeze, graph.Gather, graph.Slice, graph.Cast, graph.Dropout}
	return sourceOf(g.Outputs[0].Node, passOn...).Op
}

// sourceOf follows a node's first operands back through some operations.
func sourceOf(n *graph.Node, through ...graph.Op) *graph.Node {
	for slices.Contains(through, n.Op) {
		n = n.In[0]
	}
	return n
}
