package recipe

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Search is a recipe for the trials of a night. Package retrain calls its methods, and its type recipe documents
// them.
type Search struct {
	Recipe
	Data    *source.Dataset
	Base    tune.Study[settings] // if it has no space, the model's usual one is drawn from
	SpaceID string               // identifies a space that the user gave
	Fixed   map[string]bool      // for the key of stored searches: of the settings that they draw, which a flag gave

	init    *models.Model // what Load has read, until Prepare takes it
	trained bool          // whether the trials start from trained weights
	model   models.Info   // of the model that Prepare made
}

// settings are what a trial draws, by the names that [Recipe.With] takes.
type settings = map[string]any

// Load is LoadInit, but reads the weights only once.
func (s *Search) Load(ctx context.Context) (m *models.Model, err error) {
	if s.init == nil {
		s.init, err = s.LoadInit(ctx)
	}
	return s.init, err
}

// Prepare returns a model for the data, and suits the recipe to it.
func (s *Search) Prepare(ctx context.Context, from *models.Model) (*models.Model, string, error) {
	s.init = nil // a model may be large
	s.trained = from != nil
	m, note, err := s.Model(ctx, s.Data, from)
	if err != nil {
		return nil, "", err
	}
	if err := s.Suit(m, s.trained); err != nil {
		return nil, "", err
	}
	s.Architecture, s.model = m.Architecture, m.Info
	_, err = Examples(ctx, s.Data, &m.Info, nil) // for its checks
	return m, note, err
}

// Study returns the search. It draws from the space, to refuse a setting that the recipe lacks before any trial runs.
func (s *Search) Study() (tune.Study[settings], error) {
	study := s.Base
	study.Key = s.Digest(s.Fixed, s.SpaceID)
	if study.Space == nil {
		study.Space = s.space
	}

	var drawn settings
	probe := tune.Study[settings]{Space: func(d *tune.Draw) settings {
		drawn = study.Space(d)
		return drawn
	}}
	if _, err := probe.Cells(); err != nil {
		return study, err
	}
	_, err := s.With(drawn)
	return study, err
}

// New returns a trial's model, with random weights.
func (s *Search) New(ctx context.Context, drawn settings, seed uint64) (*models.Model, error) {
	r, err := s.With(drawn)
	if err != nil {
		return nil, err
	}
	r.Seed = seed
	m, _, err := r.Model(ctx, s.Data, nil)
	return m, err
}

// Config returns how a trial trains on so many samples.
func (s *Search) Config(drawn settings, samples int) (train.Config, error) {
	r := s.Recipe
	if !s.searchesDecay() && !s.Asked["weight_decay"] {
		r.WeightDecay = 0
	}
	r, err := r.With(drawn)
	if err != nil {
		return train.Config{}, err
	}
	if have, want := s.Architecture.LayerSize, r.Architecture.LayerSize; s.trained && have != want {
		return train.Config{}, fmt.Errorf("the first weights have a layer size of %d, and the space gives %d", have, want)
	}
	return r.Config(&models.Model{Info: s.model}, samples, 0), nil
}

// space draws from the ranges that suit the model. A setting that a flag gave is a choice of one value.
func (s *Search) space(d *tune.Draw) settings {
	config := settings{}
	choose := func(name string, given int, choices []int) {
		if s.Asked[name] {
			choices = []int{given}
		}
		config[name] = tune.Choice(d, name, choices...)
	}
	draw := func(name string, given float64, from func(string, float64, float64) float64, span traits.Setting) {
		if s.Asked[name] {
			config[name] = tune.Choice(d, name, given)
		} else {
			config[name] = from(name, span.Low, span.High)
		}
	}

	choose("batch_size", s.BatchSize, s.Regimen.BatchSizes)
	if sizes := traits.Of(s.Architecture).LayerSizes; sizes != nil {
		if s.trained {
			sizes = []int{s.Architecture.LayerSize}
		}
		choose("layer_size", s.Architecture.LayerSize, sizes)
	}
	rates := s.Rates()
	if s.searchesDecay() {
		draw("weight_decay", s.WeightDecay, d.LogUniform, rates.WeightDecay)
	}
	draw("lr", s.LR, d.LogUniform, rates.LR)
	if s.HeadLR != 0 {
		draw("head_lr", s.HeadLR, d.LogUniform, rates.HeadLR)
	}
	if !s.AdamW {
		draw("momentum", s.Momentum, d.Uniform, s.Regimen.Momentum)
	}
	return config
}

func (s *Search) searchesDecay() bool { return s.Rates().WeightDecay.High > 0 }
