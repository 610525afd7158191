package recipe

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// Images holds changes to a model's preprocessing. Zeros leave it as it is.
type Images struct {
	Resize, Crop int
	Mean, Std    []float64 // one value serves every channel

	Bicubic, Squash bool
}

// Given returns the changes as package vision takes them.
func (i Images) Given() vision.Preprocess {
	return vision.Preprocess{
		Resize: i.Resize, Crop: i.Crop, Mean: i.Mean, Std: i.Std, Bicubic: i.Bicubic, Squash: i.Squash,
	}
}

// Apply returns a model with the changes. A new crop takes the same share of an image, unless Resize is given too.
func (i Images) Apply(m *models.Model) (*models.Model, error) {
	if reflect.ValueOf(i).IsZero() {
		return m, nil
	}
	if !m.TakesImages() {
		return nil, errors.New("the model takes tensors, so the flags for preparing images do not apply")
	}
	p, err := m.Preprocess.With(i.Given())
	if err != nil {
		return nil, err
	}
	if reflect.DeepEqual(p, m.Preprocess) {
		return m, nil
	}
	if traits.Of(m.Architecture).FixedSize && p.Crop != m.Preprocess.Crop {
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
