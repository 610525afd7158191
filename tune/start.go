package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// ReadStart reads a [Study]'s Start from a JSON or YAML file of up to 16 MiB: a list of settings, such as
// [{"lr": 0.01}, {"lr": 0.1, "batch": 32}], or just one trial's.
func ReadStart(path string) ([]map[string]any, error) { return readSettings(path, parseStart) }

func parseStart(text []byte) ([]map[string]any, error) {
	value, err := decodeSettings(text)
	if err != nil {
		return nil, err
	}
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	start := make([]map[string]any, len(list))
	for i, item := range list {
		start[i], ok = item.(map[string]any)
		if !ok {
			return nil, fmt.Errorf(`expected a list of settings, such as [{"lr": 0.01}], found %.60s`, formatValue(item))
		}
	}
	return start, nil
}

// checkStart returns an error if the space cannot give some trial of Start its settings.
func (s Study[P]) checkStart() error {
	for i, given := range s.Start {
		_, d := s.draw(i+1, nil)
		for _, name := range slices.Sorted(maps.Keys(given)) {
			_, drawn := d.config[name]
			switch {
			case drawn:
			case slices.Contains(d.absent, name):
				d.accept(name, errors.New("its condition does not hold: give the settings that it depends on, or leave it out"))
			default:
				d.accept(name, errors.New("the space has no such setting"))
			}
		}
		if d.err != nil {
			return fmt.Errorf("start %d: %w", i+1, d.err)
		}
	}
	return nil
}

// givenOption returns the index of the option that Start gives a setting, if it gives one.
func givenOption[T any](d *Draw, name string, options []T) (index int, ok bool) {
	value, ok := d.given[name]
	if !ok {
		return 0, false
	}
	index = slices.IndexFunc(options, func(option T) bool { return sameValue(option, value) })
	if index < 0 {
		d.accept(name, fmt.Errorf("expected one of %.100s, found %.40s", formatValue(options), formatValue(value)))
	}
	return index, index >= 0
}

// givenNumber returns the number that Start gives a setting, if it gives one.
func (d *Draw) givenNumber(name string, from domain) (x float64, ok bool) {
	value, ok := d.given[name]
	if !ok {
		return 0, false
	}
	x, err := from.parse(value)
	return x, d.accept(name, err)
}

// parse returns a value as a number of a range.
func (d domain) parse(value any) (float64, error) {
	text := formatValue(value)
	x := parseNumber([]byte(text))
	switch {
	case !d.contains(x):
		return 0, fmt.Errorf("expected a number from %v to %v, found %.40s", d.low, d.high, text)
	case d.step != 0 && math.Abs(math.Remainder(x, d.step)) > 1e-6*d.step:
		return 0, fmt.Errorf("expected a multiple of %v, found %.40s", d.step, text)
	}
	return x, nil
}

// sameValue reports whether two values are the same in JSON.
func sameValue(a, b any) bool {
	text, err := json.Marshal(a)
	return err == nil && sameJSON(text, b)
}
