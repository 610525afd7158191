package recipe

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gaggle-ml/gaggle/internal/classes"
)

const maxLabelFile = 64 << 20

// ReadLabels reads the names of classes: one a line, or as JSON a list, or an object from numbers to names or back.
func ReadLabels(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	decoded := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxLabelFile+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(text) > maxLabelFile {
		return nil, fmt.Errorf("%s: it may take up to %d MiB", path, maxLabelFile>>20)
	}
	labels, err := parseLabels(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return labels, nil
}

func parseLabels(text string) ([]string, error) {
	text = strings.TrimSpace(text)
	var labels []string
	switch {
	case strings.HasPrefix(text, "{"):
		var object map[string]any
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			return nil, err
		}
		if inner, ok := object["id2label"].(map[string]any); ok { // as in a Hugging Face config.json
			object = inner
		}
		return labelsOf(object)
	case strings.HasPrefix(text, `["`), // a list, even if it is damaged
		strings.HasPrefix(text, "[") && json.Valid([]byte(text)): // but a plain name may begin with a bracket
		err := json.Unmarshal([]byte(text), &labels)
		return labels, err
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if name := strings.TrimSpace(line); name != "" {
			labels = append(labels, classes.Text(name))
		}
	}
	return labels, nil
}

// labelsOf reads a JSON object from numbers to names, or from names to numbers.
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
			return nil, fmt.Errorf("expected each class from 0 to %d once, found %.40q for %.40q",
				len(labels)-1, key, name)
		}
		labels[class] = name
	}
	return labels, nil
}
