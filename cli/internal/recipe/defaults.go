package recipe

// This file chooses the settings that no flag gave, once the model is known.

import (
	"cmp"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
)

// Suit fills in what the user did not ask for with what suits a model, whose weights are trained or else random.
func (r *Recipe) Suit(m *models.Model, trained bool) error {
	r.Regimen = r.regimenFor(m, trained)
	r.suitOptimizer()
	r.suitRates()
	if r.Chosen(traits.OfModel(m).Augment) != nil && !r.HeadOnly && !r.Asked["crop_scale"] {
		r.Augmentation.Crop.Scale = r.Regimen.CropScale
	}

	var err error
	r.head, err = m.LastLayer()
	if err != nil && r.Asked["head_lr"] {
		return fmt.Errorf("--head-lr: %w", err)
	}
	if err != nil {
		r.HeadLR = 0
	}
	return nil
}

func (r *Recipe) regimenFor(m *models.Model, trained bool) traits.Regimen {
	switch {
	case r.HeadOnly:
		return traits.OfModel(m).HeadOnly
	case trained:
		return traits.OfModel(m).FineTune
	}
	return traits.OfModel(m).FromScratch
}

// suitOptimizer chooses the optimizer, with its schedule and clipping. One that the user chose has only those that
// flags give it, as in PyTorch.
func (r *Recipe) suitOptimizer() {
	if !r.Asked["decay"] {
		r.DecayMatricesOnly = r.Regimen.DecayMatricesOnly
	}
	if r.Asked["optimizer"] || r.Asked["momentum"] || r.Asked["nesterov"] {
		return
	}
	r.AdamW = r.Regimen.PreferAdamW
	if !r.Asked["schedule"] && r.Regimen.Cosine {
		r.Schedule = "cosine"
	}
	if !r.Asked["warmup_steps"] {
		r.mostWarmUp = r.Regimen.WarmUp
	}
	if !r.Asked["clip"] {
		r.Clip = r.Regimen.Clip
	}
}

// suitRates chooses the learning rates, the momentum and the decay. A rate that the user gave is the last layer's too.
func (r *Recipe) suitRates() {
	if r.HeadOnly && r.Asked["head_lr"] { // which is then the only rate
		r.LR, r.HeadLR = r.HeadLR, 0
		r.Asked["lr"] = true
	}
	rates := r.Rates()
	if !r.Asked["lr"] {
		r.LR = rates.LR.Default
		r.HeadLR = cmp.Or(r.HeadLR, rates.HeadLR.Default)
	}
	if !r.Asked["momentum"] {
		r.Momentum = r.Regimen.Momentum.Default
	}
	if !r.Asked["weight_decay"] {
		r.WeightDecay = rates.WeightDecay.Default
	}
}

// Rates returns those of the regimen for the recipe's optimizer.
func (r *Recipe) Rates() traits.Rates {
	if r.AdamW {
		return r.Regimen.AdamW
	}
	return r.Regimen.SGD
}
