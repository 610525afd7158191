package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./=:,+@-]+$`)

// shellWord quotes text, so that a command which holds it can be pasted.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func settingsText(config map[string]any) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(config)) {
		parts = append(parts, name+"="+valueText(config[name]))
	}
	return strings.Join(parts, " ")
}

func valueText(v any) string {
	if x, ok := v.(float64); ok && x != float64(int64(x)) {
		return fmt.Sprintf("%.3g", x)
	}
	return fmt.Sprint(v)
}

func shellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellWord(arg)
	}
	return strings.Join(words, " ")
}
