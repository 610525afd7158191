package train

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/models"
)

// examples is the kind of dataset that a classifier learns from.
type examples = data.Dataset[data.Example]

// MatchClasses returns a dataset's samples with the class numbers of a model, which must have each of its classes.
//
// Classes match by their names, which [data.Labels] gives, and one of the model's that has none goes by its number.
// If the two share no name they match by position. They must then be as many, and notice, unless it is nil, is warned.
//
// [New] and [Evaluate] call it when both the model and the dataset have names.
func MatchClasses(
	d data.Dataset[data.Example], m *models.Info, notice func(string),
) (data.Dataset[data.Example], error) {
	labels := data.Labels(d)
	count := m.Architecture.Classes
	match := classes.Find(labels, classes.Names(m.Labels, count))
	switch {
	case labels == nil:
		return d, nil
	case match.Found == len(labels):
		return renumber(d, match.Numbers, count), nil
	case match.Found > 0:
		return nil, fmt.Errorf("%s has classes that the model lacks: %s", nameOf(d), classes.List(match.All[count:]))
	case len(labels) != count:
		return nil, fmt.Errorf("%s has %d classes (%s), and the model has %d with other names",
			nameOf(d), len(labels), classes.List(labels), count)
	}
	if len(m.Labels) > 0 && notice != nil {
		notice(fmt.Sprintf("warning: no class of %s has a name that the model knows, "+
			"so they match by position: %s is taken for %s", nameOf(d), labels[0], m.Labels[0]))
	}
	return renumber(d, nil, count), nil
}

// MatchKnownClasses is like [MatchClasses], but it cannot fail: reading a sample of a class that the model lacks
// gives [data.ErrDamaged], so that it can be skipped.
func MatchKnownClasses(d data.Dataset[data.Example], m *models.Info) data.Dataset[data.Example] {
	count := m.Architecture.Classes
	match := classes.Find(data.Labels(d), classes.Names(m.Labels, count))
	if match.Found == 0 {
		return renumber(d, nil, count)
	}
	return renumber(d, match.Numbers, count)
}

// matchNamed matches classes by name if the model has names. One with none learns the dataset's own numbers.
func matchNamed(d examples, m *models.Model, notice func(string)) (examples, error) {
	if len(m.Labels) == 0 {
		return d, nil
	}
	return MatchClasses(d, &m.Info, notice)
}

// nameOf returns what to call a dataset in a message.
func nameOf(d examples) string {
	if named, ok := d.(fmt.Stringer); ok {
		return named.String()
	}
	return "the data"
}

// renumber returns a view of d that keeps its shards. It has no labels, so it is never matched a second time.
func renumber(d examples, numbers []int, classes int) examples {
	view := renumbered{examples: d, numbers: numbers, classes: classes}
	if shards, ok := d.(data.Sharded); ok {
		return struct {
			renumbered
			data.Sharded
		}{view, shards}
	}
	return view
}

// renumbered gives a dataset's samples the class numbers of a model.
type renumbered struct {
	examples
	numbers []int // the model's, for each of the dataset's classes; one beyond these keeps its number
	classes int   // how many the model has
}

func (r renumbered) Read(ctx context.Context, i int, dst *data.Example) error {
	if err := r.examples.Read(ctx, i, dst); err != nil {
		return err
	}
	if dst.Label >= 0 && dst.Label < len(r.numbers) {
		dst.Label = r.numbers[dst.Label]
	}
	if dst.Label >= r.classes {
		return data.Damaged(fmt.Errorf("its label is %d, and the model has %d classes", dst.Label, r.classes))
	}
	return nil
}
