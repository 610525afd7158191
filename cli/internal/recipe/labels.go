package recipe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLabelFile = 64 << 20

// ReadLabels reads the names of classes: one a line, or as JSON a list, or an object from numbers to names or back.
func ReadLabels(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxLabelFile+1))
	if err == nil && len(text) > maxLabelFile {
		err = fmt.Errorf("it may take up to %d MiB", maxLabelFile>>20)
	}
	labels, parseErr := parseLabels(string(text))
	if err = errors.Join(err, parseErr); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return labels, nil
}

func parseLabels(text string) (labels []string, err error) {
	switch text = strings.TrimSpace(text); {
	case strings.HasPrefix(text, "{"):
		var object map[string]any
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			return nil, err
		}
		if inner, ok := object["id2label"].(map[string]any); ok { // as in a Hugging Face config.json
			object = inner
		}
		return labelsOf(object)
	case json.Valid([]byte(text)) && strings.HasPrefix(text, "["), strings.HasPrefix(text, `["`):
		err = json.Unmarshal([]byte(text), &labels)
		return labels, err
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" {
			labels = append(labels, line)
		}
	}
	return labels, nil
}

func labelsOf(object map[string]any) ([]string, error) {
	labels := make([]string, len(object))
	for key, value := range object {
		if list, ok := value.([]any); ok && len(list) > 0 { // as in imagenet_class_index.json
			value = list[len(list)-1]
		}
		name, named := value.(string)
		if !named { // as torchvision's class_to_idx
			name, key = key, fmt.Sprint(value)
		}
		class, err := strconv.Atoi(key)
		if err != nil || class < 0 || class >= len(labels) || labels[class] != "" {
			return nil, fmt.Errorf("expected each class from 0 to %d once, found %.40q for %.40q", len(labels)-1, key, name)
		}
		labels[class] = name
	}
	return labels, nil
}
