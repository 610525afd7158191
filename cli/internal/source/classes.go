package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
)

// Shards whose index does not count their classes are read through, if they are no more than this.
const (
	mostRemoteShards   = 16
	mostCountedSamples = 200_000
)

// Classes returns one more than the greatest label, or 0 if there are too many shards to look.
func (s *Source) Classes(ctx context.Context) (int, error) {
	if s.classes > 0 || s.shards == nil || s.Len() > mostCountedSamples || s.shards.Remote() && len(s.shards.Edges())-1 > mostRemoteShards {
		return s.classes, nil
	}
	var unlabelled error
	classes := 0
	for sample, err := range s.Samples(ctx) {
		if errors.Is(err, data.ErrDamaged) { // training reports it, or skips it
			continue
		} else if err != nil {
			return 0, err
		}
		if class, err := s.options.Fields.Class(sample); err == nil {
			classes = max(classes, class+1)
		} else {
			unlabelled = cmp.Or(unlabelled, err)
		}
	}
	if s.classes = classes; classes == 0 {
		return 0, unlabelled
	}
	return classes, nil
}

// NewModel returns a model with random weights for this data. Unless a gives the classes, the data does.
func (s *Source) NewModel(ctx context.Context, a models.Architecture, seed uint64) (m *models.Model, err error) {
	counted := a.Classes == 0
	if counted {
		if a.Classes, err = s.Classes(ctx); err != nil {
			return nil, err
		}
		if s.idx != nil { // a dataset that is still small may lack its last digits
			a.Classes = max(a.Classes, 10)
		}
	}
	if m, err = models.New(a, seed); err != nil {
		return nil, err
	}
	if counted && a.Classes == 0 {
		s.classes = m.Architecture.Classes
		s.options.Display.Printf("Assuming %d classes, since %s does not say. Give --classes, or record them with gaggle data index.", s.classes, s.Spec)
	}
	s.name(m)
	return m, s.fits(&m.Info, s.classes)
}

// name gives a model's classes this data's names. Any that it has beyond them are named by number.
func (s *Source) name(m *models.Model) {
	if m.Labels = nil; s.Labels != nil {
		m.Labels = names(s.Labels, m.Architecture.Classes)
	}
}

// names returns the names of n classes, of which the first have labels.
func names(labels []string, n int) []string {
	all := make([]string, n)
	for class := copy(all, labels); class < n; class++ {
		all[class] = strconv.Itoa(class)
	}
	return all
}

func (s *Source) fits(m *models.Info, classes int) error {
	if s.idx != nil && len(m.Preprocess.Mean) == 1 { // such a model has no use for a scaled image
		if width, height := s.idx.ImageSize(); width != m.Preprocess.Crop || height != width {
			return fmt.Errorf("%s has images of %d×%d, and the %s model expects %[5]d×%[5]d", s.Spec, width, height, m.Architecture.Name, m.Preprocess.Crop)
		}
	}
	if classes > m.Architecture.Classes {
		return fmt.Errorf("%s has labels up to %d, and the model has %d classes", s.Spec, classes-1, m.Architecture.Classes)
	}
	return nil
}

// match finds each of labels among the known names, and appends those that are missing.
// It returns their numbers, the names of all, and how many were found.
func match(labels, known []string) (numbers []int, all []string, found int) {
	all = slices.Clone(known)
	index := make(map[string]int, len(known))
	for class, name := range slices.Backward(known) {
		index[name] = class
	}
	for class, name := range labels {
		number, ok := index[name]
		if class < len(known) && known[class] == name { // ImageNet has two classes named crane
			number = class
		}
		if ok {
			found++
		} else {
			number, all = len(all), append(all, name)
		}
		numbers = append(numbers, number)
	}
	return numbers, all, found
}

// numbersIn returns the model's number for each class of the data, and the names of all classes, those that the
// model lacks last. Both are nil if the two share no name, so that classes can match only by position.
func (s *Source) numbersIn(m *models.Info) (numbers []int, all []string) {
	numbers, all, found := match(s.Labels, names(m.Labels, m.Architecture.Classes))
	if found == 0 {
		return nil, nil
	}
	return numbers, all
}

// For returns the samples with the class numbers of a model, which must have every class.
func (s *Source) For(m *models.Info) (data.Dataset[data.Example], error) {
	classes := m.Architecture.Classes
	numbers, all := s.numbersIn(m)
	switch {
	case len(all) > classes:
		return nil, fmt.Errorf("%s has classes that the model lacks: %s", s.Spec, some(all[classes:]))
	case numbers != nil:
		return s.renumbered(numbers, classes), s.fits(m, 0)
	case s.Labels != nil && len(s.Labels) != classes:
		return nil, fmt.Errorf("%s has %d classes (%s), and the model has %d with other names", s.Spec, len(s.Labels), some(s.Labels), classes)
	case s.Labels != nil && m.Labels != nil:
		s.options.Display.Printf("warning: no class of %s has a name that the model knows, so they match by position: %s is taken for %s",
			s.Spec, s.Labels[0], m.Labels[0])
	}
	return s.Examples, s.fits(m, s.classes)
}

// Lenient is like For, but a sample of a class that the model lacks is [data.ErrDamaged].
func (s *Source) Lenient(m *models.Info) data.Dataset[data.Example] {
	numbers, _ := s.numbersIn(m)
	return s.renumbered(numbers, m.Architecture.Classes)
}

func (s *Source) renumbered(numbers []int, classes int) data.Dataset[data.Example] {
	d := renumbered{s.Examples, numbers, classes}
	if shards, ok := s.Examples.(data.Sharded); ok {
		return struct {
			renumbered
			data.Sharded
		}{d, shards}
	}
	return d
}

type renumbered struct {
	data.Dataset[data.Example]
	numbers []int
	classes int
}

func (r renumbered) Read(ctx context.Context, i int, dst *data.Example) error {
	if err := r.Dataset.Read(ctx, i, dst); err != nil {
		return err
	}
	if dst.Label < len(r.numbers) {
		dst.Label = r.numbers[dst.Label]
	}
	if dst.Label >= r.classes {
		return data.Damaged(fmt.Errorf("its label is %d, and the model has %d classes", dst.Label, r.classes))
	}
	return nil
}

// Adapt returns a copy of a model that can be trained on this data, and says what it changed. Classes that are new
// are appended. If the data's classes are others altogether, or classes is another number, the last layer is new.
func (s *Source) Adapt(ctx context.Context, m *models.Model, classes int, seed uint64) (adapted *models.Model, change string, err error) {
	have := m.Architecture.Classes
	numbers, all := s.numbersIn(&m.Info)
	want, keep := len(all), have
	switch {
	case classes != 0 && classes != have && classes != want:
		want, keep = classes, 0
	case numbers == nil && s.Labels != nil && classes == 0 && len(s.Labels) != have:
		want, keep = len(s.Labels), 0
	case numbers == nil && classes == 0:
		// A ResNet from elsewhere has many classes, and data with fewer is not a part of what it knows.
		if want, err = s.Classes(ctx); want > 0 && want < have && len(m.Seen) == 0 && m.Architecture.Name != "convnet" {
			keep = 0
		} else {
			want = max(want, have)
		}
	case numbers == nil:
		want = have
	}
	if err == nil {
		adapted, err = m.WithClasses(want, keep, seed)
	}
	switch {
	case err != nil:
		return nil, "", err
	case keep == 0:
		s.name(adapted)
		change = fmt.Sprintf("The last layer is new, with %d classes in place of %d.", want, have)
	case numbers != nil:
		adapted.Labels = all
	case s.Labels != nil:
		s.name(adapted)
	}
	if keep > 0 && want > have {
		change = fmt.Sprintf("New classes are appended to the model's %d: %s.", have, some(names(adapted.Labels, want)[have:]))
	}
	return adapted, change, nil
}

// some lists the first few of some names.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
