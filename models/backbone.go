package models

import (
	"cmp"
	"fmt"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// Every family but ConvNet is a backbone for photographs, under a last layer that it may lack. They share these.

// maxGrid bounds the side of a transformer's grid of patches. An image may have 8,192 pixels a side, and a patch 8.
const maxGrid = 1 << 10

// setImageNetDefaults checks the sizes of such an architecture, and fills in its number of classes.
func (a *Architecture) setImageNetDefaults() error {
	switch {
	case a.LayerSize != 0:
		return fmt.Errorf("only convnet has a layer size, and %s was given %d", a.Name, a.LayerSize)
	case a.Grid < 0 || a.Grid > maxGrid:
		return fmt.Errorf("expected a grid of up to %d patches a side, found %d", maxGrid, a.Grid)
	case a.Backbone && a.Classes != 0:
		return fmt.Errorf("a backbone has no classes, and %s was given %d", a.Name, a.Classes)
	case !a.Backbone:
		a.Classes = cmp.Or(a.Classes, 1000)
	}
	return nil
}

// newHead returns the last layer, or nil for a backbone.
func newHead(features int, a Architecture) *nn.Linear {
	if a.Backbone {
		return nil
	}
	return &nn.Linear{In: features, Out: a.Classes}
}

// classify returns the scores for an embedding, or the embedding itself if there is no head.
func classify(head *nn.Linear, embedding nn.Value) nn.Value {
	if head == nil {
		return embedding
	}
	return head.Forward(embedding)
}

// bicubicImageNet returns timm's default preprocessing.
func bicubicImageNet() vision.Preprocess {
	p := vision.ImageNet()
	p.Bicubic = true
	return p
}

// halves returns the mean, or the deviation, that takes pixels to the range from -1 to 1.
func halves() []float64 { return []float64{0.5, 0.5, 0.5} }
