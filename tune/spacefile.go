package tune

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const maxSpaceFile = 16 << 20

// ReadSpace reads a space from a JSON or YAML file of up to 16 MiB, with any aliases expanded, such as
//
//	lr: {loguniform: [1e-4, 0.1]}
//	batch: {choice: [16, 32]}
//	optimizer: {grid: [sgd, adam]}
//	momentum: {uniform: [0, 1], when: {optimizer: sgd}}
//	amp: {flag: --amp}
//
// The other kinds are uniform, quniform, qloguniform, int, logint, and Ray's randint, lograndint and qrandint.
// A bare list is a choice, and any other bare value a constant. A number among those is a [json.Number], as it was
// typed. A setting is absent unless each setting in its when has the value there, or one of a list of values.
func ReadSpace(path string) (func(*Draw) map[string]any, error) {
	return readSettings(path, parseSpace)
}

// readSettings reads a file of settings, and parses it.
func readSettings[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return parsed, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxSpaceFile+1))
	if err != nil {
		return parsed, err
	}
	if len(text) > maxSpaceFile {
		return parsed, fmt.Errorf("%s: settings may take up to %d MiB", path, maxSpaceFile>>20)
	}
	parsed, err = parse(text)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// parseSpace returns the space in a file's text.
func parseSpace(text []byte) (func(*Draw) map[string]any, error) {
	value, err := decodeSettings(text)
	if err != nil {
		return nil, err
	}
	specs, _ := value.(map[string]any)
	if len(specs) == 0 {
		return nil, errors.New(`expected names with their ranges, such as {"lr": {"loguniform": [1e-4, 0.1]}}`)
	}
	byName := map[string]*setting{}
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		byName[name], err = parseSetting(name, specs[name])
		if err != nil {
			return nil, fmt.Errorf("setting %q: %w", name, err)
		}
	}
	settings, err := orderSettings(byName)
	if err != nil {
		return nil, err
	}
	return func(d *Draw) map[string]any {
		for _, s := range settings {
			s.draw(d)
		}
		return maps.Clone(d.config)
	}, nil
}

// decodeSettings decodes JSON or YAML. It reads JSON as JSON, since YAML's parsers refuse some of it.
func decodeSettings(text []byte) (any, error) {
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	if json.Valid(text) {
		return decodeJSON(text)
	}
	value, err := decodeYAML(text)
	if err != nil {
		return nil, explainYAMLError(text, err)
	}
	return value, nil
}

var (
	// jsonStart matches text that was meant as JSON, perhaps with comments.
	jsonStart = regexp.MustCompile(`^(\s|//.*)*\{\s*("|//)`)
	// keyWithoutSpace matches a key whose colon is followed at once by a bracket or a brace.
	keyWithoutSpace = regexp.MustCompile(`(\w{1,40}:)[\[{]`)
)

// explainYAMLError improves on the YAML parser's error for two common mistakes: broken JSON, and a missing space.
func explainYAMLError(text []byte, err error) error {
	if jsonStart.Match(text) {
		if jsonErr := checkJSON(text); jsonErr != nil {
			return jsonErr
		}
		return err
	}
	if match := keyWithoutSpace.FindSubmatch(text); match != nil {
		return fmt.Errorf("%w; YAML needs a space after %q", err, match[1])
	}
	return err
}

// decodeJSON decodes text, and keeps its numbers as they were typed.
func decodeJSON(text []byte) (value any, err error) {
	if err := checkJSON(text); err != nil {
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	err = d.Decode(&value)
	return value, err
}

// checkJSON returns an error that names the line and the key of a mistake.
// Unlike encoding/json, it counts a repeated key as one.
func checkJSON(text []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewReader(text)).ReadValue()
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	before := text[:min(int(syntax.ByteOffset), len(text))]
	return fmt.Errorf("line %d: %w", 1+bytes.Count(before, []byte("\n")), err)
}

// decodeYAML decodes one document, and keeps its scalars as they were typed. An empty one is nil.
func decodeYAML(text []byte) (any, error) {
	d := yaml.NewDecoder(bytes.NewReader(text))
	var root yaml.Node
	err := d.Decode(&root)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	if expandedSize(&root, map[*yaml.Node]int{}) > maxSpaceFile {
		return nil, fmt.Errorf("a file may take up to %d MiB once its aliases are expanded", maxSpaceFile>>20)
	}

	// This step refuses repeated keys, and aliases that loop or multiply.
	var value any
	if err := root.Decode(&value); err != nil || value == nil {
		return nil, err
	}

	var next any
	if err := d.Decode(&next); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if next != nil {
		return nil, errors.New("expected one YAML document, found another after ---")
	}
	return asTyped(root.Content[0], value), nil
}

// expandedSize returns about how many bytes a node would take without aliases, up to just over maxSpaceFile.
// It notes the sizes of anchors, so that it visits each node once.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		return anchors[n.Alias] // 0 for one that loops, which decoding refuses
	}
	size := 1 + len(n.Value)
	for _, child := range n.Content {
		size = min(size+expandedSize(child, anchors), maxSpaceFile+1)
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size
}

// asTyped restores the scalars of a decoded node to what was typed,
// since YAML turns 1.0 into 1, 010 into 8, and 2024-05-01 into a time.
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
		}
		if strings.Trim(n.Value, "0123456789") == "" { // digits with a leading zero are text
			return n.Value
		}
	}
	return decoded
}
