package retrain

import "github.com/gaggle-ml/gaggle/tune"

type settings = map[string]any

// space draws the settings that the job does not fix. Weights that are trained already want a gentler rate, and so does AdamW.
func (p *Plan) space(d *tune.Draw) settings {
	r, config := p.Recipe, settings{}
	whole := func(name string, given int, choices ...int) {
		if p.Fixed[name] {
			choices = []int{given}
		}
		config[name] = tune.Choice(d, name, choices...)
	}
	number := func(name string, given float64, draw func(string, float64, float64) float64, low, high float64) {
		if p.Fixed[name] {
			config[name] = tune.Choice(d, name, given)
		} else {
			config[name] = draw(name, low, high)
		}
	}
	rates, momenta := [2]float64{1e-4, 1e-1}, [2]float64{0.1, 0.9}
	if r.Architecture.Name == "convnet" {
		whole("batch_size", r.BatchSize, 16, 32, 64)
		if p.first == nil {
			whole("layer_size", r.Architecture.LayerSize, 32, 64, 128, 192)
		} else {
			whole("layer_size", r.Architecture.LayerSize, p.first.Architecture.LayerSize)
		}
	} else {
		whole("batch_size", r.BatchSize, 16, 32)
		decays := [2]float64{1e-5, 1e-3}
		if r.AdamW { // whose decay is scaled by its small rate, and by nothing else
			decays = [2]float64{1e-3, 1e-1}
		}
		number("weight_decay", r.WeightDecay, d.LogUniform, decays[0], decays[1])
		if rates, momenta = [2]float64{1e-3, 1e-1}, [2]float64{0.8, 0.95}; p.first != nil {
			rates = [2]float64{3e-4, 1e-2}
		}
	}
	if r.AdamW {
		number("lr", r.LR, d.LogUniform, rates[0]/10, rates[1]/10)
		return config
	}
	number("lr", r.LR, d.LogUniform, rates[0], rates[1])
	number("momentum", r.Momentum, d.Uniform, momenta[0], momenta[1])
	return config
}
