package train

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// images is the source of a classifier of images.
type images struct {
	examples // with the model's class numbers
	labelled
	preprocess   vision.Preprocess
	classNumbers []int // the model's for each class of the data; nil if they are the same
}

// imageTask returns the task of fitting a whole classifier, whose classes it matches with those of the data.
func imageTask(m *models.Model, d examples, c *Config) (task, error) {
	if err := checkInput(m, c.Dir != ""); err != nil {
		return task{}, err
	}
	net, err := m.Scores()
	if err != nil {
		return task{}, err
	}
	samples, validation, err := matchedImages(m, d, c)
	if err != nil {
		return task{}, err
	}
	t := task{model: m, net: net, samples: samples}
	if validation != nil {
		t.validation = validation
	}
	return t, nil
}

// matchedImages returns the training data, and any for validation, with a model's class numbers.
func matchedImages(m *models.Model, d examples, c *Config) (samples, validation *images, err error) {
	if hasOneLogit(m) && m.Labels != nil {
		return nil, nil, errors.New("training needs a score for each class, and the model has one logit: " +
			"WithClasses(2, 2, seed) returns one that gives the same answers")
	}
	names := namesFor(m, d)
	validationNames := names
	if names == nil { // it learns the training data's numbers, so the validation data must have those too
		validationNames = data.Labels(d)
	}
	d, classNumbers, err := matchNamed(d, names, m.Architecture.Classes, c.Notice)
	if err != nil {
		return nil, nil, err
	}
	samples = &images{examples: d, preprocess: m.Preprocess, classNumbers: classNumbers}
	if c.Validation == nil {
		return samples, nil, nil
	}
	d, _, err = matchNamed(c.Validation, validationNames, m.Architecture.Classes, c.Notice)
	if err != nil {
		return nil, nil, fmt.Errorf("for validation: %w", err)
	}
	return samples, &images{examples: d, preprocess: m.Preprocess}, nil
}

// checkInput reports whether a model is a classifier, whose Net takes as many values as its Preprocess makes of an
// image. For the model to be saved, they must have the same shape too.
func checkInput(m *models.Model, toSave bool) error {
	if err := m.CheckClassifier(); err != nil {
		return err
	}
	if m.Net == nil {
		return errors.New("the model has no Net")
	}
	in, made := m.Net.Input(), m.Preprocess.Shape()
	if graph.Size(in) != graph.Size(made) || toSave && !slices.Equal(in, made) {
		return fmt.Errorf("a model's input must match its Preprocess, but its Net takes %v and its Preprocess makes %v: "+
			"WithPreprocess returns a model for other images", in, made)
	}
	return nil
}

func (d *images) attach(l *data.Loader) {
	l.Dataset = d.examples
	l.Preprocess = d.preprocess
}

func (d *images) describe(ctx context.Context, s settings, dataID string) (err error) {
	if dataID == "" {
		dataID, err = sampleID(ctx, d.examples)
		if err != nil {
			return err
		}
	}
	s.set("data", d.Len(), "samples", "("+digest(dataID, data.Edges(d.examples))+")")
	if d.classNumbers != nil {
		s.set("matching of classes", "by name", "("+digest(d.classNumbers)+")")
	}
	s.set("image-size", d.preprocess.Crop)
	s.set("resize", d.preprocess.Resize)
	s.set("mean", d.preprocess.Mean)
	s.set("std", d.preprocess.Std)
	for name, on := range map[string]bool{
		"bicubic":                d.preprocess.Bicubic,
		"squash":                 d.preprocess.Squash,
		"transformers' rounding": d.preprocess.Transformers,
	} {
		if on { // and else not set, as in checkpoints from before there was a choice
			s.set(name, on)
		}
	}
	return nil
}

// sampleID identifies a dataset by its first samples.
func sampleID(ctx context.Context, d data.Dataset[data.Example]) (string, error) {
	id := ""
	err := firstExamples(ctx, d, min(d.Len(), 8), func(e *data.Example) {
		id = digest(id, e.Label, sha256.Sum256(e.Image.Pix))
	})
	return id, err
}
