package tune

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// This file has the conditions of a space file, such as {when: {optimizer: sgd}}.

// A condition gives, for each of some settings, the values of which it must have one.
type condition map[string][]any

// cutCondition returns a spec without its condition, and that, which is nil if there is none.
func cutCondition(spec any) (rest any, when condition, err error) {
	object, _ := spec.(map[string]any)
	value, ok := object["when"]
	if !ok {
		return spec, nil, nil
	}
	wanted, _ := value.(map[string]any)
	if len(wanted) == 0 {
		return nil, nil, fmt.Errorf(`when needs settings and their values, such as {"optimizer": "sgd"}, found %.60s`,
			formatValue(value))
	}

	when = condition{}
	for name, value := range wanted {
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		when[name] = values
	}
	object = maps.Clone(object) // YAML's aliases may share it
	delete(object, "when")
	return object, when, nil
}

// holds reports whether some settings meet the condition.
func (c condition) holds(config map[string]any) bool {
	for name, values := range c {
		value, present := config[name]
		if !present || !containsValue(values, value) {
			return false
		}
	}
	return true
}

func containsValue(values []any, value any) bool {
	return slices.ContainsFunc(values, func(other any) bool { return sameValue(other, value) })
}

// orderSettings checks each condition, and returns the settings by name, but each after those that it depends on.
func orderSettings(byName map[string]*setting) (ordered []*setting, err error) {
	done := map[*setting]bool{} // false while those that it depends on are visited

	var visit func(s *setting) error
	visit = func(s *setting) error {
		if finished, seen := done[s]; finished {
			return nil
		} else if seen {
			return fmt.Errorf("setting %q: its when depends on itself", s.name)
		}
		done[s] = false
		for _, name := range slices.Sorted(maps.Keys(s.when)) {
			parent := byName[name]
			if err := checkWanted(parent, s.when[name]); err != nil {
				return fmt.Errorf("setting %q: when %.40q: %w", s.name, name, err)
			}
			if err := visit(parent); err != nil {
				return err
			}
			s.needsRange = s.needsRange || parent.needsRange || parent.options == nil
			s.needsChoice = s.needsChoice || parent.needsChoice || (!parent.grid && len(parent.options) > 1)
			if !parent.isAlwaysAmong(s.when[name]) {
				s.deciders = append(s.deciders, name)
			}
			s.deciders = slices.Compact(slices.Sorted(slices.Values(append(s.deciders, parent.deciders...))))
		}
		done[s] = true
		ordered = append(ordered, s)
		return nil
	}

	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := visit(byName[name]); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// isAlwaysAmong reports whether a setting is a choice with no option but some values.
func (s *setting) isAlwaysAmong(values []any) bool {
	isOther := func(option any) bool { return !containsValue(values, option) }
	return s.options != nil && !slices.ContainsFunc(s.options, isOther)
}

// checkGiven returns an error if an entry of Start gives the setting, and leaves it to a draw whether it is present.
func (s *setting) checkGiven(given map[string]any) error {
	if _, ok := given[s.name]; !ok {
		return nil
	}
	for _, name := range s.deciders {
		if _, ok := given[name]; !ok {
			return fmt.Errorf("it depends on %q: give that too, or leave it out", name)
		}
	}
	return nil
}

// checkWanted returns an error unless a setting, which may be nil, can have each of the values that a condition wants.
func checkWanted(s *setting, values []any) error {
	switch {
	case s == nil:
		return errors.New("the space has no such setting")
	case len(values) == 0:
		return errors.New("expected a value or a list of them, found []")
	case s.options == nil && s.from.step == 0:
		return errors.New("expected a choice, a flag or a range with steps, found a continuous range")
	}
	for _, value := range values {
		if s.options == nil {
			x, err := s.from.parse(value)
			if err != nil {
				return err
			}
			if !sameValue(x, value) {
				return fmt.Errorf("expected a number, found the text %.40q", value)
			}
		} else if !containsValue(s.options, value) {
			return fmt.Errorf("expected one of %.100s, found %.40s", formatValue(s.options), formatValue(value))
		}
	}
	return nil
}
