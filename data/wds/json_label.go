package wds

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// Shards are read through for the names of their classes, if they are no more than this.
const maxSearchedSamples = 200_000

// labelParts returns the name of the label's field and, if it is given as "json:KEY", the key within it.
func (f Fields) labelParts() (field, key string) {
	field, key, _ = strings.Cut(f.Label, ":")
	field = fieldName(field)
	if key == "" || extension(field) != "json" {
		return fieldName(f.Label), ""
	}
	return field, key
}

// A label is the number of a class, unless it is its name.
type label struct {
	number int
	name   string
}

// decodeLabel decodes the field that holds the label.
func (f Fields) decodeLabel(field Field) (label, error) {
	_, key := f.labelParts()
	if key == "" {
		number, err := field.decodeClass()
		return label{number: number}, err
	}
	text, err := field.decompressed()
	if err != nil {
		return label{}, err
	}
	var document any
	if err := json.Unmarshal(bytes.TrimPrefix(text, bom), &document); err != nil {
		return label{}, err
	}
	value, err := lookUp(document, key)
	if err != nil {
		return label{}, err
	}

	switch value := value.(type) {
	case float64:
		number, err := classNumber(value)
		return label{number: number}, err
	case bool:
		return label{name: strconv.FormatBool(value)}, nil
	case string:
		if value != "" {
			return label{name: value}, nil
		}
	}
	found, _ := json.Marshal(value) // it came from JSON
	return label{}, fmt.Errorf("a label is a number or a name, and the key %s holds %.40s", key, found)
}

// lookUp returns the value at a key. Unless an object has that very key, dots in it lead into objects and arrays.
func lookUp(value any, key string) (any, error) {
	first, rest, nested := strings.Cut(key, ".")
	switch within := value.(type) {
	case map[string]any:
		if found, ok := within[key]; ok {
			return found, nil
		}
		if found, ok := within[first]; ok {
			return lookUp(found, rest)
		}
		return nil, fmt.Errorf("there is no key %s among %s", first, classes.List(slices.Sorted(maps.Keys(within))))
	case []any:
		i, err := strconv.Atoi(first)
		if err != nil || i < 0 || i >= len(within) {
			return nil, fmt.Errorf("there is no item %s in an array of %d", first, len(within))
		}
		if nested {
			return lookUp(within[i], rest)
		}
		return within[i], nil
	}
	return nil, fmt.Errorf("there is no key %s in a value that is not an object", first)
}

// classNames numbers some classes by the canonical forms of their names.
type classNames struct{ numbers map[string]int }

// withLabels returns f, able to number the classes of samples that give one of some names.
func (f Fields) withLabels(labels []string) Fields {
	f.names = &classNames{numbers: map[string]int{}}
	for class, name := range labels {
		f.names.numbers[classes.Canonical(name)] = class
	}
	return f
}

// number returns the class that a label stands for.
func (c *classNames) number(l label) (int, error) {
	if l.name == "" {
		return l.number, nil
	}
	if c == nil || len(c.numbers) == 0 {
		return 0, fmt.Errorf("the label is the name %.40q, and the classes have only numbers", l.name)
	}
	class, ok := c.numbers[classes.Canonical(l.name)]
	if !ok {
		return 0, fmt.Errorf("the label %.40q is not among the classes of the index: make that again", l.name)
	}
	return class, nil
}

// A labelTally gathers what the labels of samples say of the classes.
type labelTally struct {
	numbered int // one more than the greatest number
	names    map[string]bool
}

// add counts a sample's label, unless that is missing or bad.
func (t *labelTally) add(f Fields, s *Sample) {
	i := f.labelIndex(s.Fields)
	if i < 0 {
		return
	}
	switch l, err := f.decodeLabel(s.Fields[i]); {
	case err != nil:
	case l.name == "":
		t.numbered = max(t.numbered, l.number+1)
	default:
		t.addName(l.name)
	}
}

func (t *labelTally) addName(name string) {
	if t.names == nil {
		t.names = map[string]bool{}
	}
	t.names[name] = true
}

func (t *labelTally) merge(other labelTally) {
	t.numbered = max(t.numbered, other.numbered)
	for name := range other.names {
		t.addName(name)
	}
}

// labels returns the known names, and then in order the others that were found.
func (t *labelTally) labels(f Fields, known []string) ([]string, error) {
	if len(t.names) == 0 {
		return known, nil
	}
	found := slices.Sorted(maps.Keys(t.names))
	if t.numbered > 0 {
		return nil, fmt.Errorf("the labels in %s are both numbers and names, such as %d and %.40q",
			f.Label, t.numbered-1, found[0])
	}
	labels, _ := classes.Merge(slices.Concat(known, found))
	return labels, nil
}

// FindLabels reads the names of the classes from the samples, if f takes them from a key of JSON and the index does
// not record them. It stops at the first label if that is a number, and refuses to read more than 200,000 samples or
// 16 remote shards. Call it before [Dataset.Examples], and while nothing else uses d.
func (d *Dataset) FindLabels(ctx context.Context, f Fields) error {
	if _, key := f.labelParts(); key == "" || d.Describes(f) && d.classes > 0 {
		return nil
	}
	large := d.Len() > maxSearchedSamples || d.Remote() && len(d.shards) > maxUnindexed
	var tally labelTally
	var sample Sample
	for row := range d.Len() {
		err := d.Read(ctx, row, &sample)
		if errors.Is(err, data.ErrDamaged) {
			continue // training reports it, or skips it
		}
		if err != nil {
			return err
		}
		tally.add(f, &sample)
		switch {
		case len(tally.names) == 0 && (tally.numbered > 0 || large):
			return nil
		case large:
			return fmt.Errorf("there are too many samples to read for the names of their classes: "+
				"record those with `gaggle data index --label-field %s`", f.Label)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
	}
	labels, err := tally.labels(f, nil)
	d.labels, d.classes, d.labelField = labels, len(labels), f.recordedLabel()
	return err
}
