package recipe

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
)

// Model returns the model to train on some data: a copy of from, or one with random weights if from is nil.
// It also returns a sentence on what it changed or assumed for the data's sake, or "".
func (r *Recipe) Model(ctx context.Context, d *source.Dataset, from *models.Model) (*models.Model, string, error) {
	m, note, err := r.modelForClasses(ctx, d, from)
	if err != nil {
		return nil, "", err
	}
	if m.Architecture.Classes == 1 {
		note = strings.TrimSpace(note + " With only one class, every answer is right and nothing is learnt. " +
			"In a folder, each class is a subfolder.")
	}
	m, err = r.Apply(m)
	return m, note, err
}

// modelForClasses is Model, before any change to the preprocessing.
func (r *Recipe) modelForClasses(
	ctx context.Context, d *source.Dataset, from *models.Model,
) (*models.Model, string, error) {
	a := r.Architecture
	if from == nil {
		a.Name = cmp.Or(a.Name, models.Default)
		return newModel(ctx, d, a, r.Seed)
	}
	have := from.Architecture
	switch {
	case !from.TakesImages():
		return nil, "", fmt.Errorf("training cannot start from the first weights, since %w", from.CheckClassifier())
	case a.Name != "" && a.Name != have.Name:
		return nil, "", fmt.Errorf("the first weights are of a %s, and --model is %s", have.Name, a.Name)
	case a.LayerSize != 0 && a.LayerSize != have.LayerSize:
		return nil, "", fmt.Errorf("the first weights have a layer size of %d, and --layer-size is %d",
			have.LayerSize, a.LayerSize)
	case from.GivesEmbedding():
		return r.withNewHead(ctx, d, from)
	}
	return adapt(ctx, d, from, a.Classes, r.Seed)
}

// newModel returns a model with random weights. Unless a gives the number of classes, the data does.
func newModel(
	ctx context.Context, d *source.Dataset, a models.Architecture, seed uint64,
) (m *models.Model, note string, err error) {
	if a.Classes == 0 {
		a.Classes, err = countClasses(ctx, d)
		if err != nil {
			return nil, "", err
		}
	}
	m, err = models.New(a, seed)
	if err != nil {
		return nil, "", err
	}
	if a.Classes == 0 {
		note = assumedClasses(m, d)
	}
	nameClasses(m, d)
	if err := checkImageSize(ctx, d, &m.Info); err != nil {
		return nil, "", err
	}
	return m, note, checkClassCount(d, &m.Info)
}

// idxClasses is the least that IDX data is taken to have, since a dataset that is still small may lack its last digits.
const idxClasses = 10

// countClasses returns how many classes a new last layer needs for some data, or 0 if the data does not say.
func countClasses(ctx context.Context, d *source.Dataset) (int, error) {
	n, err := d.CountClasses(ctx)
	if isIDX(d) {
		n = max(n, idxClasses)
	}
	return n, err
}

func assumedClasses(m *models.Model, d *source.Dataset) string {
	return fmt.Sprintf("Assuming %d classes, since %s does not say. "+
		"Give --classes, or record them with gaggle data index.", m.Architecture.Classes, d)
}

// withNewHead returns a copy of a backbone with the classes that a new model would have.
func (r *Recipe) withNewHead(
	ctx context.Context, d *source.Dataset, from *models.Model,
) (m *models.Model, note string, err error) {
	const imageNetClasses = 1000
	want := r.Architecture.Classes
	if want == 0 {
		want, err = countClasses(ctx, d)
		if err != nil {
			return nil, "", err
		}
	}
	if want != 0 && want == from.Architecture.Classes { // its outputs are scores after all
		return adapt(ctx, d, from, want, r.Seed)
	}
	m, err = from.WithClasses(cmp.Or(want, imageNetClasses), 0, r.Seed)
	if err != nil {
		return nil, "", err
	}
	nameClasses(m, d)
	note = fmt.Sprintf("The last layer is new, with %d classes, since %s has none.",
		m.Architecture.Classes, cmp.Or(remote.Redact(r.Init), "the live model"))
	if want == 0 {
		note = assumedClasses(m, d) + " " + note
	}
	return m, note, checkClassCount(d, &m.Info)
}

// adapt returns a copy of a model that can be trained on some data, and says what it changed.
// The user may have asked for a number of classes, or else asked is 0.
func adapt(
	ctx context.Context, d *source.Dataset, m *models.Model, asked int, seed uint64,
) (*models.Model, string, error) {
	a := m.Architecture
	// A model of ten classes is taken to be for IDX data's task, even if that lacks some of its digits yet.
	ofDigits := isIDX(d) && d.Labels() == nil && a.Classes == idxClasses
	layer := classes.Layer{
		Classes: m.ClassCount(), Labels: m.Labels,
		Taught: len(m.Seen) > 0, Published: a.Library != "" && !ofDigits, Pretrained: traits.Of(a).Pretrained,
	}
	change, err := layer.Fit(ctx, d, asked)
	if err != nil {
		return nil, "", err
	}
	adapted, err := m.WithClasses(change.Classes, change.Keep, seed)
	if err != nil {
		return nil, "", err
	}
	adapted.Labels = change.Labels
	return adapted, change.Note, nil
}

// nameClasses gives a model's classes the data's names, if it has any. Those beyond them are named by number.
func nameClasses(m *models.Model, d *source.Dataset) {
	m.Labels = nil
	if labels := d.Labels(); labels != nil {
		m.Labels = classes.Names(labels, m.Architecture.Classes)
	}
}
