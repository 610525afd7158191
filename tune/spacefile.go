package tune

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const maxSpaceFile = 16 << 20

// ReadSpace reads a space from a JSON or YAML file of up to 16 MiB, such as
//
//	lr: {loguniform: [1e-4, 0.1]}
//	batch: {choice: [16, 32]}
//	layers: {grid: [1, 2]}
//
// The other kinds are uniform, quniform, qloguniform, int, logint, and Ray's randint, lograndint and qrandint.
// A bare list is a choice, and any other bare value a constant. A number among those is a [json.Number], as it was typed.
func ReadSpace(path string) (func(*Draw) map[string]any, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxSpaceFile+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxSpaceFile {
		return nil, fmt.Errorf("%s: a space may take up to %d MiB", path, maxSpaceFile>>20)
	}
	space, err := parseSpace(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return space, nil
}

func parseSpace(text []byte) (func(*Draw) map[string]any, error) {
	specs, err := decodeSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return nil, err
	}
	var draws []func(*Draw)
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		draw, err := parseSetting(name, specs[name])
		if err != nil {
			return nil, fmt.Errorf("setting %q: %w", name, err)
		}
		draws = append(draws, draw)
	}
	space := func(d *Draw) map[string]any {
		for _, draw := range draws {
			draw(d)
		}
		return maps.Clone(d.config)
	}
	_, err = Study[map[string]any]{Space: space}.Cells()
	return space, err
}

// decodeSpace reads JSON as JSON, since YAML's parsers refuse some of it.
func decodeSpace(text []byte) (map[string]any, error) {
	var value any
	var err error
	if json.Valid(text) {
		value, err = decodeJSON(text)
	} else if value, err = decodeYAML(text); err != nil && jsonStart.Match(text) {
		err = cmp.Or(jsonProblem(text), err)
	} else if key := crampedKey.FindSubmatch(text); err != nil && key != nil {
		err = fmt.Errorf("%w; YAML needs a space after %q", err, key[1])
	}
	specs, _ := value.(map[string]any)
	if err == nil && len(specs) == 0 {
		return nil, errors.New(`expected names with their ranges, such as {"lr": {"loguniform": [1e-4, 0.1]}}`)
	}
	return specs, err
}

var (
	jsonStart  = regexp.MustCompile(`^(\s|//.*)*\{\s*("|//)`)
	crampedKey = regexp.MustCompile(`(\w{1,40}:)[\[{]`)
	// rangeCall matches a range as Ray's and Hyperopt's users write it in Python.
	rangeCall = regexp.MustCompile(`^(\w+\.)*(\w*uniform|\w*randint|q?randn|choice|grid_search)\(.*\)$`)
)

func decodeJSON(text []byte) (value any, err error) {
	if err := jsonProblem(text); err != nil {
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	err = d.Decode(&value)
	return value, err
}

// jsonProblem names the line and the key of a mistake, which may be a repeated key.
func jsonProblem(text []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewReader(text)).ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n")), err)
	}
	return err
}

func decodeYAML(text []byte) (value any, err error) {
	var root yaml.Node
	d := yaml.NewDecoder(bytes.NewReader(text))
	if err := d.Decode(&root); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := root.Decode(&value); err != nil || value == nil { // which refuses repeated keys, and aliases that loop or multiply
		return nil, err
	}
	var next any
	if err := d.Decode(&next); next != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("expected one YAML document, found another after ---"))
	}
	return asTyped(root.Content[0], value), nil
}

// asTyped restores the scalars of a decoded node, since YAML turns 1.0 into 1, 010 into 8, and 2024-05-01 into a time.
func asTyped(n *yaml.Node, decoded any) any {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch value := decoded.(type) {
	case []any:
		for i := range value {
			value[i] = asTyped(n.Content[i], value[i])
		}
	case map[string]any:
		var nodes map[string]yaml.Node
		_ = n.Decode(&nodes) // it has been decoded once
		for key, node := range nodes {
			if item, ok := value[key]; ok && node.Kind != 0 {
				value[key] = asTyped(&node, item)
			}
		}
	case time.Time:
		return n.Value
	case int, int64, uint64, float64:
		if json.Valid([]byte(n.Value)) {
			return json.Number(n.Value)
		} else if strings.Trim(n.Value, "0123456789") == "" {
			return n.Value
		}
	}
	return decoded
}

// A rangeKind is a way to draw a number.
type rangeKind struct {
	log, whole bool
	stepped    bool // it has a third number
	open       bool // it leaves out its upper bound
}

var rangeKinds = map[string]rangeKind{
	"uniform": {}, "loguniform": {log: true}, "quniform": {stepped: true}, "qloguniform": {log: true, stepped: true},
	"int": {whole: true}, "integer": {whole: true}, "logint": {whole: true, log: true},
	"randint": {whole: true, open: true}, "lograndint": {whole: true, log: true, open: true}, "qrandint": {whole: true, stepped: true},
}

func parseSetting(name string, spec any) (func(*Draw), error) {
	kind, args := "choice", spec
	if object, ok := spec.(map[string]any); ok && len(object) == 1 {
		for kind, args = range object {
		}
	} else if _, list := spec.([]any); ok || spec == nil {
		return nil, fmt.Errorf("expected one kind of range, such as {uniform: [0, 1]}, found %.60s", text(spec))
	} else if s, _ := spec.(string); rangeCall.MatchString(s) {
		return nil, fmt.Errorf("%.60s is only text: write a range as {uniform: [0, 1]} or {choice: [1, 2]}", s)
	} else if !list {
		args = []any{spec}
	}
	list, ok := args.([]any)
	plain := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(kind))
	k, isRange := rangeKinds[plain]
	switch isGrid := plain == "grid" || plain == "gridsearch"; {
	case !isRange && !isGrid && plain != "choice":
		return nil, fmt.Errorf("there is no kind %.40q: expected choice, grid, %s", kind, strings.Join(slices.Sorted(maps.Keys(rangeKinds)), ", "))
	case !ok:
		return nil, fmt.Errorf("%s needs a list in brackets, found %.60s", kind, text(args))
	case isRange:
		return k.parse(name, kind, list)
	default:
		if _, err := json.Marshal(list); err != nil {
			return nil, fmt.Errorf("an option is not a plain value: %w", err)
		}
		return func(d *Draw) { choose(d, name, isGrid || d.allGrid, list) }, nil
	}
}

func (k rangeKind) parse(name, kind string, list []any) (func(*Draw), error) {
	numbers, want := []float64{}, "[low, high]"
	for _, arg := range list {
		x, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(arg)), 64)
		if err != nil || k.whole && (x != math.Trunc(x) || math.Abs(x) > 1e15) {
			return nil, fmt.Errorf("%s needs %s numbers, found %.40s", kind, map[bool]string{true: "whole", false: "plain"}[k.whole], cmp.Or(text(arg), fmt.Sprint(arg)))
		}
		numbers = append(numbers, x)
	}
	if k.stepped {
		want = "[low, high, step]"
	}
	if len(numbers) != strings.Count(want, ",")+1 || k.stepped && numbers[2] == 0 {
		return nil, fmt.Errorf("%s needs %s, found %v", kind, want, numbers)
	}
	from := domain{low: numbers[0], high: numbers[1], log: k.log}
	if k.stepped {
		from.step = numbers[2]
	} else if k.whole {
		from.step = 1
	}
	if k.open {
		if from.high--; from.high < from.low {
			return nil, fmt.Errorf("%s leaves out its upper bound, so %v holds no number", kind, numbers)
		}
	}
	if k.whole {
		return func(d *Draw) { d.whole(name, from) }, nil
	}
	return func(d *Draw) { d.number(name, from) }, nil
}
