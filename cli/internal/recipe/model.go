package recipe

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/models"
)

// Model returns the model to train on some data: a copy of from, or one with random weights if from is nil.
// It also returns a sentence on what it changed or assumed for the data's sake, or "".
func (r *Recipe) Model(ctx context.Context, d *source.Dataset, from *models.Model) (*models.Model, string, error) {
	m, note, err := r.modelForClasses(ctx, d, from)
	if err != nil {
		return nil, "", err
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
		m.Architecture.Classes, cmp.Or(r.Init, "the live model"))
	if want == 0 {
		note = assumedClasses(m, d) + " " + note
	}
	return m, note, checkClassCount(d, &m.Info)
}

// adapt returns a copy of a model that can be trained on some data, and says what it changed. Classes that are new
// are appended. If the data's classes are others altogether, or asked is another number, the last layer is new.
func adapt(
	ctx context.Context, d *source.Dataset, m *models.Model, asked int, seed uint64,
) (*models.Model, string, error) {
	have := m.Architecture.Classes
	match := classes.Find(d.Labels(), classes.Names(m.Labels, have))
	want, newHead, err := classesFor(ctx, d, m, match, asked)
	if err != nil {
		return nil, "", err
	}
	if newHead {
		adapted, err := m.WithClasses(want, 0, seed)
		if err != nil {
			return nil, "", err
		}
		nameClasses(adapted, d)
		return adapted, fmt.Sprintf("The last layer is new, with %d classes in place of %d.", want, have), nil
	}

	adapted, err := m.WithClasses(want, have, seed)
	if err != nil {
		return nil, "", err
	}
	if match.Found > 0 {
		adapted.Labels = match.All
	} else if d.Labels() != nil { // they match by position, and take the data's names
		nameClasses(adapted, d)
	}
	if want == have {
		return adapted, "", nil
	}
	added := classes.Names(adapted.Labels, want)[have:]
	return adapted, fmt.Sprintf("New classes are appended to the model's %d: %s.", have, classes.List(added)), nil
}

// classesFor returns how many classes a model needs for some data, and whether its last layer must be new.
// The user may have asked for a number, or else asked is 0.
func classesFor(
	ctx context.Context, d *source.Dataset, m *models.Model, match classes.Match, asked int,
) (want int, newHead bool, err error) {
	have := m.Architecture.Classes
	// A published model was made for another task. If the data has other classes, and only some of the model's,
	// then it is chance that it knows a name such as banana.
	published := m.Architecture.Library != "" && len(m.Seen) == 0
	if published && asked == 0 && 0 < match.Found && match.Found < min(have, len(match.Numbers)) {
		return len(match.Numbers), true, nil
	}
	if match.Found > 0 { // by name
		if asked == 0 || asked == have || asked == len(match.All) {
			return len(match.All), false, nil
		}
		return asked, true, nil
	}
	if asked != 0 {
		return asked, asked != have, nil
	}
	if named := len(d.Labels()); named > 0 && named != have {
		return named, true, nil
	}

	counted, err := d.CountClasses(ctx)
	if err != nil {
		return 0, false, err
	}
	// A model from elsewhere has many classes, and data with fewer is not a part of what it knows.
	fromElsewhere := len(m.Seen) == 0 && m.Architecture.Traits().Pretrained
	fromElsewhere = fromElsewhere || published && (!isIDX(d) || have != idxClasses)
	if fromElsewhere && counted > 0 && counted < have {
		return counted, true, nil
	}
	return max(counted, have), false, nil
}

// nameClasses gives a model's classes the data's names, if it has any. Those beyond them are named by number.
func nameClasses(m *models.Model, d *source.Dataset) {
	m.Labels = nil
	if labels := d.Labels(); labels != nil {
		m.Labels = classes.Names(labels, m.Architecture.Classes)
	}
}
