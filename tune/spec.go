package tune

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file parses specs. A spec is what a space file says of one setting, such as {uniform: [0, 1]}: a kind, and its
// arguments.

// A rangeKind is a kind of spec that draws a number.
type rangeKind struct {
	log      bool
	integer  bool
	stepped  bool // its third argument is a step
	halfOpen bool // it leaves out its upper bound
}

// rangeKinds has each rangeKind, by its name in a file.
var rangeKinds = map[string]rangeKind{
	"uniform":     {},
	"loguniform":  {log: true},
	"quniform":    {stepped: true},
	"qloguniform": {log: true, stepped: true},
	"int":         {integer: true},
	"integer":     {integer: true},
	"logint":      {integer: true, log: true},
	"randint":     {integer: true, halfOpen: true},
	"lograndint":  {integer: true, log: true, halfOpen: true},
	"qrandint":    {integer: true, stepped: true},
}

// dropSeparators lets a kind be spelt as other tools do, such as log_uniform.
var dropSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// A setting is a parsed spec. It has either options or a range.
type setting struct {
	name    string
	options []any
	grid    bool
	flag    string // its argument, if it is one
	from    domain
	integer bool

	when condition
	// These say whether its condition rests, however indirectly, on a range, and on a choice that is not a grid.
	needsRange, needsChoice bool
	// deciders are the settings on whose values it depends, however indirectly, whether this one is present.
	deciders []string
}

// draw draws the setting, or declares it absent.
func (s *setting) draw(d *Draw) {
	d.accept(s.name, s.checkGiven(d.given))
	grid := s.options != nil && (s.grid || d.allGrid)
	switch {
	case !s.when.holds(d.config):
		d.Absent(s.name)
		if byChance := s.needsRange || (s.needsChoice && !d.allGrid); grid && byChance {
			d.nextCell(len(s.options)) // so that chance does not shift the later grids
		}
	case s.flag != "":
		d.Flag(s.name, s.flag)
	case s.options != nil:
		choose(d, s.name, grid, s.options)
	case s.integer:
		d.integer(s.name, s.from)
	default:
		d.number(s.name, s.from)
	}
}

// parseSetting returns the setting that a spec describes.
func parseSetting(name string, spec any) (*setting, error) {
	spec, when, err := cutCondition(spec)
	if err != nil {
		return nil, err
	}
	kind, args, err := splitSpec(spec)
	if err != nil {
		return nil, err
	}
	s := &setting{name: name, when: when}
	canonical := canonicalKind(kind)
	if canonical == "flag" {
		s.flag, _ = args.(string)
		if s.flag == "" {
			return nil, fmt.Errorf(`flag needs an argument, such as "--amp", found %.60s`, formatValue(args))
		}
		s.options = []any{false, true}
		return s, nil
	}

	if !takesList(canonical) {
		ranges := strings.Join(slices.Sorted(maps.Keys(rangeKinds)), ", ")
		return nil, fmt.Errorf("there is no kind %.40q: expected choice, grid, flag, %s", kind, ranges)
	}
	list, ok := args.([]any)
	if !ok {
		return nil, fmt.Errorf("%s needs a list in brackets, found %.60s", kind, formatValue(args))
	}
	asRange, isRange := rangeKinds[canonical]
	if !isRange {
		s.options = list
		s.grid = canonical != "choice"
		return s, checkOptions(list)
	}

	from, err := asRange.parseDomain(kind, list)
	if err != nil {
		return nil, err
	}
	s.integer = asRange.integer
	s.from = from
	_, err = from.normalized()
	return s, err
}

func canonicalKind(kind string) string { return dropSeparators.Replace(strings.ToLower(kind)) }

// takesList reports whether a canonical kind is a range, a choice or a grid.
func takesList(kind string) bool {
	_, isRange := rangeKinds[kind]
	return isRange || kind == "choice" || kind == "grid" || kind == "gridsearch"
}

// checkOptions returns an error unless there are options, and each is a plain value.
func checkOptions(options []any) error {
	if len(options) == 0 {
		return errNoOptions
	}
	if _, err := json.Marshal(options); err != nil {
		return fmt.Errorf("an option is not a plain value: %w", err)
	}
	if spec := findSpec(options); spec != nil {
		return fmt.Errorf("%.60s is inside an option, where it would not be drawn: make it a setting of its own, such as "+
			`{"momentum": {"uniform": [0, 1], "when": {"optimizer": "sgd"}}}`, formatValue(spec))
	}
	return nil
}

// findSpec returns the first spec of a range, a choice or a grid that lies anywhere within a value, or nil.
func findSpec(value any) any {
	items, _ := value.([]any)
	object, _ := value.(map[string]any)
	_, hasWhen := object["when"]
	for _, key := range slices.Sorted(maps.Keys(object)) {
		_, isList := object[key].([]any)
		alone := len(object) == 1 || (len(object) == 2 && hasWhen)
		if isList && alone && takesList(canonicalKind(key)) {
			return object
		}
		items = append(items, object[key])
	}
	for _, item := range items {
		if spec := findSpec(item); spec != nil {
			return spec
		}
	}
	return nil
}

// pythonRange matches a range as Ray's and Hyperopt's users write it in Python, such as tune.uniform(0, 1).
var pythonRange = regexp.MustCompile(`^(\w+\.)*(\w*uniform|\w*randint|q?randn|choice|grid_search)\(.*\)$`)

// splitSpec returns the kind of a spec and its arguments.
// A bare list is a choice, and any other bare value is a choice of one.
func splitSpec(spec any) (kind string, args any, err error) {
	switch value := spec.(type) {
	case nil:
	case map[string]any:
		if len(value) == 1 {
			for kind, args := range value {
				return kind, args, nil
			}
		}
	case []any:
		return "choice", value, nil
	default:
		if text, ok := value.(string); ok && pythonRange.MatchString(text) {
			return "", nil, fmt.Errorf("%.60s is only text: write a range as {uniform: [0, 1]} or {choice: [1, 2]}", text)
		}
		return "choice", []any{value}, nil
	}
	return "", nil, fmt.Errorf("expected one kind of range, such as {uniform: [0, 1]}, found %.60s", formatValue(spec))
}

// parseDomain returns the range that a spec's arguments give. Its errors call the kind by name, as the file spells it.
func (k rangeKind) parseDomain(name string, args []any) (domain, error) {
	numbers, err := k.parseNumbers(name, args)
	if err != nil {
		return domain{}, err
	}
	switch {
	case k.stepped && (len(numbers) != 3 || numbers[2] == 0):
		return domain{}, fmt.Errorf("%s needs [low, high, step], found %v", name, numbers)
	case !k.stepped && len(numbers) != 2:
		return domain{}, fmt.Errorf("%s needs [low, high], found %v", name, numbers)
	}

	from := domain{low: numbers[0], high: numbers[1], log: k.log}
	switch {
	case k.stepped:
		from.step = numbers[2]
	case k.integer:
		from.step = 1
	}
	if k.halfOpen {
		from.high--
		if from.high < from.low {
			return domain{}, fmt.Errorf("%s leaves out its upper bound, so %v holds no number", name, numbers)
		}
	}
	return from, nil
}

// parseNumbers reads a spec's arguments as numbers. It takes strings that hold numbers too.
func (k rangeKind) parseNumbers(name string, args []any) ([]float64, error) {
	wanted := "plain"
	if k.integer {
		wanted = "whole"
	}
	var numbers []float64
	for _, arg := range args {
		typed := fmt.Sprint(arg)
		x, err := strconv.ParseFloat(strings.TrimSpace(typed), 64)
		whole := x == math.Trunc(x) && math.Abs(x) <= 1e15 // a domain keeps 15 digits
		if err != nil || (k.integer && !whole) {
			return nil, fmt.Errorf("%s needs %s numbers, found %.40s", name, wanted, cmp.Or(formatValue(arg), typed))
		}
		numbers = append(numbers, x)
	}
	return numbers, nil
}
