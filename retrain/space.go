package retrain

import (
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
	"github.com/gaggle-ml/gaggle/vision"
)

// A usualSpace is that of a program which gives none. It trains as the command does without flags.
type usualSpace struct {
	traits.Regimen
	augment bool
	head    []string // the last layer's parameters, if the model has one
}

// usualSpaceFor returns the space that suits a model, whose weights are trained or else random.
func usualSpaceFor(m *models.Model, trained, headOnly bool) usualSpace {
	t := traits.OfModel(m)
	s := usualSpace{Regimen: t.FromScratch, augment: t.Augment && !headOnly}
	switch {
	case headOnly:
		s.Regimen = t.HeadOnly
	case trained:
		s.Regimen = t.FineTune
	}
	s.head, _ = m.LastLayer() // without one, all layers have the same rate
	return s
}

// draw returns a trial's settings, but for their schedule.
func (s usualSpace) draw(d *tune.Draw) train.Config {
	c := train.Config{BatchSize: tune.Choice(d, "batch_size", s.BatchSizes...)}
	if s.augment {
		c.Augment = &vision.Augmentation{}
		c.Augment.Crop.Scale = s.CropScale
	}

	rates := s.SGD
	if s.PreferAdamW {
		rates = s.AdamW
	}
	decay := 0.0
	if rates.WeightDecay.High > 0 {
		decay = d.LogUniform("weight_decay", rates.WeightDecay.Low, rates.WeightDecay.High)
	}
	lr := d.LogUniform("lr", rates.LR.Low, rates.LR.High)
	groups := &optim.Groups{LR: map[string]float64{}, DecayMatricesOnly: s.DecayMatricesOnly}
	if rates.HeadLR.High > 0 && s.head != nil {
		headLR := d.LogUniform("head_lr", rates.HeadLR.Low, rates.HeadLR.High)
		for _, name := range s.head {
			groups.LR[name] = headLR
		}
	}

	if s.PreferAdamW {
		c.Optimizer = optim.AdamW{LR: lr, WeightDecay: decay, Clip: s.Clip, Groups: groups}
	} else {
		momentum := d.Uniform("momentum", s.Momentum.Low, s.Momentum.High)
		c.Optimizer = optim.SGD{LR: lr, Momentum: momentum, WeightDecay: decay, Clip: s.Clip, Groups: groups}
	}
	return c
}

// scheduled returns the optimizer that draw chose, with its schedule for so many samples.
func (s usualSpace) scheduled(c train.Config, samples int) optim.Optimizer {
	stepsPerEpoch := (samples-1)/c.BatchSize + 1
	warmUp := min(s.WarmUp, (stepsPerEpoch+1)/2)
	var schedule optim.Schedule = optim.Step{WarmUp: warmUp} // which never falls
	if s.Cosine {
		schedule = optim.Cosine{WarmUp: warmUp}
	}

	if adamW, ok := c.Optimizer.(optim.AdamW); ok {
		adamW.Schedule = schedule
		return adamW
	}
	sgd := c.Optimizer.(optim.SGD)
	sgd.Schedule = schedule
	return sgd
}
