package retrain

import (
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tune"
)

// settings are what a trial draws, by the names that recipe.Recipe.With takes.
type settings = map[string]any

// space draws from the ranges that suit the model. A setting that a flag gave is a choice of one value.
func (p *Plan) space(d *tune.Draw) settings {
	config := settings{}
	choose := func(name string, given int, choices []int) {
		if p.Asked[name] {
			choices = []int{given}
		}
		config[name] = tune.Choice(d, name, choices...)
	}
	draw := func(name string, given float64, from func(string, float64, float64) float64, s models.Setting) {
		if p.Asked[name] {
			config[name] = tune.Choice(d, name, given)
		} else {
			config[name] = from(name, s.Low, s.High)
		}
	}

	choose("batch_size", p.BatchSize, p.Regimen.BatchSizes)
	if sizes := p.Architecture.Traits().LayerSizes; sizes != nil {
		if p.first != nil {
			sizes = []int{p.first.Architecture.LayerSize}
		}
		choose("layer_size", p.Architecture.LayerSize, sizes)
	}
	rates := p.Rates()
	if p.searchesDecay() {
		draw("weight_decay", p.WeightDecay, d.LogUniform, rates.WeightDecay)
	}
	draw("lr", p.LR, d.LogUniform, rates.LR)
	if p.HeadLR != 0 {
		draw("head_lr", p.HeadLR, d.LogUniform, rates.HeadLR)
	}
	if !p.AdamW {
		draw("momentum", p.Momentum, d.Uniform, p.Regimen.Momentum)
	}
	return config
}

func (p *Plan) searchesDecay() bool { return p.Rates().WeightDecay.High > 0 }
