package models

import (
	"errors"
	"fmt"
)

// A Kind says what a model takes and gives.
type Kind string

// The kinds of model.
const (
	Classifier  Kind = ""       // it takes an image, and gives a score for each class
	ImageModel  Kind = "image"  // it takes an image, and gives anything else, such as an embedding or a mask
	TensorModel Kind = "tensor" // it takes named tensors, and has no Preprocess
)

// String returns "classifier", "image model" or "tensor model".
func (k Kind) String() string {
	if k == Classifier {
		return "classifier"
	}
	return string(k) + " model"
}

// TakesImages reports whether the model's only input is an image, which Preprocess prepares.
func (i *Info) TakesImages() bool { return i.Kind != TensorModel }

var errTensors = errors.New("the model takes tensors, and not images")

// ErrNotClassifier means that a model was asked for what only a [Classifier] can do.
var ErrNotClassifier = errors.New("not a classifier")

// CheckClassifier returns [ErrNotClassifier], with the reason, for a model of any other kind.
func (i *Info) CheckClassifier() error {
	switch i.Kind {
	case Classifier:
		return nil
	case ImageModel:
		return fmt.Errorf("the model is %w: its output is not a score for each class", ErrNotClassifier)
	}
	return fmt.Errorf("the model is %w: it takes tensors, and not images", ErrNotClassifier)
}
