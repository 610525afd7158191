package classes

import (
	"context"
	"fmt"
)

// A Layer describes the last layer of a trained model.
type Layer struct {
	Classes int
	Labels  []string // nil if the classes have only numbers

	Taught     bool // the model has a record of the data that it was trained on
	Published  bool // it came from another library, and so was made for another task
	Pretrained bool // weights of its architecture are likely to be of an unrelated task, such as ImageNet
}

// Data has classes.
type Data interface {
	Labels() []string                          // nil if they have only numbers
	CountClasses(context.Context) (int, error) // 0 if the data does not say
}

// A Change is what a last layer needs to be trained on some data.
type Change struct {
	Classes int
	Keep    int // the leading classes that keep their weights
	Labels  []string
	Note    string // a sentence on the change, or "" if the weights stay as they are
}

// Fit returns the change for some data. Classes that are new are appended. If the data's classes are others
// altogether, the layer is new. So it is if the user asked for another number; without that, asked is 0.
func (l Layer) Fit(ctx context.Context, d Data, asked int) (Change, error) {
	labels := d.Labels()
	match := Find(labels, Names(l.Labels, l.Classes))
	if match.byNumber && l.isFromElsewhere() && match.Found < l.Classes { // folders 0 to 9 are not ImageNet's first ten
		match = Find(labels, nil)
	}
	want, isNew, err := l.classesFor(ctx, d, match, asked)
	if err != nil {
		return Change{}, err
	}

	c := Change{Classes: want}
	switch {
	case !isNew && match.Found > 0:
		if err := match.Err(); err != nil {
			return Change{}, fmt.Errorf("the data does not match the model: %w", err)
		}
		c.Labels = match.All
		for label, class := range match.Numbers { // where the data has the better name, it takes that
			if len(l.Labels) == 0 || isLossy(c.Labels[class]) || isOfLogit(l.Labels) && !match.byNumber {
				c.Labels[class] = labels[label]
			}
		}
	case labels != nil: // a layer that stays matches them by position, and takes the data's names
		c.Labels = Names(labels, want)
	case !isNew && len(l.Labels) > 0:
		c.Labels = Names(l.Labels, want)
	}
	if isNew {
		c.Note = fmt.Sprintf("The last layer is new, with %d classes in place of %d.", want, l.Classes)
		return c, nil
	}
	c.Keep = l.Classes
	if added := Names(c.Labels, want)[l.Classes:]; len(added) > 0 {
		c.Note = fmt.Sprintf("New classes are appended to the model's %d: %s.", l.Classes, List(added))
	}
	return c, nil
}

// classesFor returns how many classes the layer needs, and whether it must be new.
func (l Layer) classesFor(ctx context.Context, d Data, match Match, asked int) (want int, isNew bool, err error) {
	have := l.Classes
	// If the data has other classes than a published model, and only some of the model's, then it is chance that the
	// model knows a name such as banana.
	if l.Published && !l.Taught && asked == 0 && 0 < match.Found && match.Found < min(have, len(match.Numbers)) {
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
	if l.isFromElsewhere() && counted > 0 && counted < have {
		return counted, true, nil
	}
	return max(counted, have), false, nil
}

func (l Layer) isFromElsewhere() bool { return !l.Taught && (l.Pretrained || l.Published) }
