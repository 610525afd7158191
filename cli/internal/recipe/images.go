package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// Images holds changes to a model's preprocessing. Zeros leave it as it is.
type Images struct {
	Resize, Crop int
	Mean, Std    []float64 // one value serves every channel

	Bicubic, Squash bool
}

// Given returns the changes, for a model that is read from a file which has no preprocessing of its own.
func (i Images) Given() vision.Preprocess {
	return vision.Preprocess{Resize: i.Resize, Crop: i.Crop, Mean: i.Mean, Std: i.Std, Bicubic: i.Bicubic, Squash: i.Squash}
}

// Apply returns a model with the changes. A new crop takes the same share of an image, unless Resize is given too.
func (i Images) Apply(m *models.Model) (*models.Model, error) {
	if reflect.ValueOf(i).IsZero() {
		return m, nil
	}
	if !m.TakesImages() {
		return nil, errors.New("the model takes tensors, so the flags for preparing images do not apply")
	}

	p := m.Preprocess
	p.Bicubic = p.Bicubic || i.Bicubic
	p.Squash = p.Squash || i.Squash
	if i.Crop != 0 {
		p.Resize = (p.Resize*i.Crop + p.Crop/2) / p.Crop
		p.Crop = i.Crop
	}
	p.Resize = cmp.Or(i.Resize, p.Resize)

	channels := len(p.Mean)
	for _, values := range [][]float64{i.Mean, i.Std} {
		if len(values) > 1 && len(values) != channels {
			return nil, fmt.Errorf("%s takes images of %d channels, so a mean or a deviation cannot have %d values",
				m.Architecture.Name, channels, len(values))
		}
	}
	if len(i.Mean) > 0 {
		p.Mean = slices.Repeat(i.Mean, channels/len(i.Mean))
	}
	if len(i.Std) > 0 {
		p.Std = slices.Repeat(i.Std, channels/len(i.Std))
	}

	if reflect.DeepEqual(p, m.Preprocess) {
		return m, nil
	}
	if m.Architecture.Traits().FixedSize && p.Crop != m.Preprocess.Crop {
		return nil, fmt.Errorf("%s takes images of %d×%[2]d only", m.Architecture.Name, m.Preprocess.Crop)
	}
	return m.WithPreprocess(p)
}

// Augmenting is whether and how to crop and flip at random.
type Augmenting struct {
	vision.Augmentation
	Augment, NoAugment bool
}

// Chosen returns the augmentation, or nil for none. Giving any of its settings asks for it.
func (a Augmenting) Chosen(byDefault bool) *vision.Augmentation {
	asked := a.Augment || a.Augmentation != (vision.Augmentation{})
	if a.NoAugment || !asked && !byDefault {
		return nil
	}
	return &a.Augmentation
}
