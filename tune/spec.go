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

// parseSetting returns a function that draws the setting which a spec describes.
func parseSetting(name string, spec any) (func(*Draw), error) {
	kind, args, err := splitSpec(spec)
	if err != nil {
		return nil, err
	}
	canonical := dropSeparators.Replace(strings.ToLower(kind))
	asRange, isRange := rangeKinds[canonical]
	isGrid := canonical == "grid" || canonical == "gridsearch"
	if !isRange && !isGrid && canonical != "choice" {
		ranges := slices.Sorted(maps.Keys(rangeKinds))
		return nil, fmt.Errorf("there is no kind %.40q: expected choice, grid, %s", kind, strings.Join(ranges, ", "))
	}
	list, ok := args.([]any)
	if !ok {
		return nil, fmt.Errorf("%s needs a list in brackets, found %.60s", kind, formatValue(args))
	}

	if !isRange {
		if _, err := json.Marshal(list); err != nil {
			return nil, fmt.Errorf("an option is not a plain value: %w", err)
		}
		return func(d *Draw) { choose(d, name, isGrid || d.allGrid, list) }, nil
	}
	from, err := asRange.parseDomain(kind, list)
	if err != nil {
		return nil, err
	}
	if asRange.integer {
		return func(d *Draw) { d.integer(name, from) }, nil
	}
	return func(d *Draw) { d.number(name, from) }, nil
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
