package optim

import (
	"fmt"
	"math"
)

// Groups set some parameters apart from the rest, as the param_groups of PyTorch's optimizers do.
// The schedule scales every rate, and Clip still limits the norm of all gradients together.
//
// A name is that of a parameter, such as "fc.bias", or of a part of the model, such as "layer4" or "blocks.11".
// One that the model lacks is an error.
type Groups struct {
	// LR gives names their own learning rates. A parameter takes that of the longest name that covers it.
	LR map[string]float64

	// NoDecay lists names that have no weight decay.
	NoDecay []string
	// DecayMatricesOnly leaves biases, the scales of norms and of layers, class tokens and a ViT's table of positions
	// without weight decay, as timm does. The weights of linear layers, convolutions and embeddings keep it.
	DecayMatricesOnly bool
}

func (g *Groups) check() error {
	if g == nil {
		return nil
	}
	for name, rate := range g.LR {
		if !isValid(rate) {
			return fmt.Errorf("the learning rate of %q must be finite and not negative, found %v", name, rate)
		}
	}
	return nil
}

// isValid reports whether a setting is not negative, and fits in a float32. A NaN is not valid.
func isValid(x float64) bool { return x >= 0 && x <= math.MaxFloat32 }
