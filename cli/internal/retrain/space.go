package retrain

import (
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tune"
)

// settings are what a trial draws, by the names that recipe.Recipe.With takes.
type settings = map[string]any

// space draws from the architecture's space. A setting that the job fixes is a choice of one value.
func (p *Plan) space(d *tune.Draw) settings {
	space := p.Architecture.Traits().Space
	config := settings{}
	choose := func(name string, given int, choices []int) {
		if p.Fixed[name] {
			choices = []int{given}
		}
		config[name] = tune.Choice(d, name, choices...)
	}
	draw := func(name string, given float64, from func(string, float64, float64) float64, bounds [2]float64) {
		if p.Fixed[name] {
			config[name] = tune.Choice(d, name, given)
		} else {
			config[name] = from(name, bounds[0], bounds[1])
		}
	}

	choose("batch_size", p.BatchSize, space.BatchSizes)
	if sizes := space.LayerSizes; sizes != nil {
		if p.first != nil {
			sizes = []int{p.first.Architecture.LayerSize}
		}
		choose("layer_size", p.Architecture.LayerSize, sizes)
	}
	if hasWeightDecay(space) {
		decays := space.WeightDecay
		if p.AdamW {
			decays = space.AdamWWeightDecay
		}
		draw("weight_decay", p.WeightDecay, d.LogUniform, decays)
	}

	rates := space.LR
	if p.first != nil {
		rates = space.FineTuneLR
	}
	if p.AdamW { // which wants a gentler rate than SGD, and has no momentum to draw
		draw("lr", p.LR, d.LogUniform, [2]float64{rates[0] / 10, rates[1] / 10})
		return config
	}
	draw("lr", p.LR, d.LogUniform, rates)
	draw("momentum", p.Momentum, d.Uniform, space.Momentum)
	return config
}

func hasWeightDecay(s models.Space) bool { return s.WeightDecay != [2]float64{} }
