package train

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/models"
)

// examples is the kind of dataset that a classifier learns from.
type examples = data.Dataset[data.Example]

// MatchClasses returns a dataset's samples with the class numbers of a model, which must have each of its classes.
//
// Classes match by their names, which [data.Labels] gives, and one of the model's that has none goes by its number.
// Accents may be composed or not. Names that are all numerals, such as 07 and 10, are the classes of those numbers,
// unless the model has those very names. A name that the model has twice is an error, unless the data has it twice too.
// If the two share no name they match by position. They must then be as many, and notice, unless it is nil, is warned.
//
// [New] and [Evaluate] call it when both the model and the dataset have names. Evaluate has nowhere to warn.
func MatchClasses(
	m *models.Info, d data.Dataset[data.Example], notice func(string),
) (data.Dataset[data.Example], error) {
	labels := data.Labels(d)
	count := m.ClassCount()
	match := classes.Find(labels, classes.Names(m.Labels, count))
	switch {
	case labels == nil:
		return d, nil
	case match.Err() != nil:
		return nil, fmt.Errorf("%s does not match the model: %w", nameOf(d), match.Err())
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

// MatchKnownClasses is like [MatchClasses], but it cannot fail: reading a sample of a class that the model lacks,
// or has twice, gives [data.ErrDamaged], so that it can be skipped.
func MatchKnownClasses(m *models.Info, d data.Dataset[data.Example]) data.Dataset[data.Example] {
	labels, count := data.Labels(d), m.ClassCount()
	match := classes.Find(labels, classes.Names(m.Labels, count))
	if match.Found == 0 {
		return renumber(d, nil, count)
	}
	for class, name := range labels {
		if slices.Contains(match.Ambiguous, name) {
			match.Numbers[class] = count
		}
	}
	return renumber(d, match.Numbers, count)
}

// namesFor returns the names by which a model's classes match a dataset's, or nil if it has none. In a model with
// names, a class that has only its number, as WithClasses leaves one, stands for a new class in the same place.
func namesFor(m *models.Model, d examples) []string {
	if len(m.Labels) == 0 {
		return nil
	}
	names := classes.Names(m.Labels, m.ClassCount())
	if slices.Equal(names, classes.Names(nil, len(names))) { // they are real names, such as digits
		return names
	}
	labels := data.Labels(d)
	numbers := classes.Find(labels, names).Numbers
	for class := range min(len(names), len(labels)) {
		if names[class] == strconv.Itoa(class) && numbers[class] >= len(names) {
			names[class] = labels[class]
		}
	}
	return names
}

// matchNamed matches a dataset's classes by name to those of a model with so many classes, if both have names.
// It also returns the model's number for each of the dataset's classes, or nil if they all keep their own.
func matchNamed(d examples, names []string, count int, notice func(string)) (examples, []int, error) {
	labels := data.Labels(d)
	if names == nil || labels == nil {
		return d, nil, nil
	}
	names = classes.Names(names, count)
	m := models.Info{Architecture: models.Architecture{Classes: count}, Labels: names}
	match := classes.Find(labels, names)
	matched, err := MatchClasses(&m, d, notice)
	if match.Err() != nil {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w; classes match by name, so give the model the data's names in its Labels", err)
	}
	if match.Found > 0 {
		for class, number := range match.Numbers {
			if number != class {
				return matched, match.Numbers, nil
			}
		}
	}
	return matched, nil, nil
}

// nameOf returns what to call a dataset in a message.
func nameOf(d examples) string {
	if named, ok := d.(fmt.Stringer); ok {
		return named.String()
	}
	return "the data"
}

// renumber returns a view of d that keeps its shards, files or features. It has no labels, so it is never matched a
// second time.
func renumber(d examples, numbers []int, classes int) examples {
	n := numbering{numbers, classes}
	if f, ok := d.(*Features); ok {
		return f.renumbered(n)
	}
	if shards, ok := d.(data.Sharded); ok {
		return renumberedShards{renumbered{d, n}, shards}
	}
	return renumbered{d, n}
}

// A numbering gives a dataset's classes the numbers of a model.
type numbering struct {
	numbers []int // the model's, for each of the dataset's classes; one beyond these keeps its number
	classes int   // how many the model has
}

func (n numbering) apply(label *int) error {
	if *label >= 0 && *label < len(n.numbers) {
		*label = n.numbers[*label]
	}
	if *label >= n.classes {
		return data.Damaged(fmt.Errorf("its label is %d, and the model has %d classes", *label, n.classes))
	}
	return nil
}

type renumbered struct {
	examples
	numbering
}

type renumberedShards struct {
	renumbered
	data.Sharded
}

func (r renumbered) Read(ctx context.Context, i int, dst *data.Example) error {
	if err := r.examples.Read(ctx, i, dst); err != nil {
		return err
	}
	return r.apply(&dst.Label)
}

func (r renumbered) ClassesOf() data.Dataset[int] {
	return data.Map(data.ClassesOf(r.examples), func(src, dst *int) error {
		*dst = *src
		return r.apply(dst)
	})
}

func (r renumbered) Encoded() data.Dataset[data.Encoded] {
	encoded := data.EncodedOf(r.examples)
	if encoded == nil {
		return nil
	}
	files := data.Map(encoded, func(src, dst *data.Encoded) error {
		*dst, *src = *src, *dst // which hands the file over without a copy
		return r.apply(&dst.Label)
	})
	return renumberedFiles{files, r.numbering, imagefile.CachedIDs(encoded)}
}

type renumberedFiles struct {
	data.Dataset[data.Encoded]
	numbering
	ids imagefile.IDs // with the old numbers, or nil
}

func (r renumberedFiles) CachedIDs() imagefile.IDs {
	if r.ids == nil {
		return nil
	}
	return data.Map(r.ids, func(src, dst *imagefile.ID) error {
		*dst = *src
		return r.apply(&dst.Label)
	})
}
