package cli

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// shellSafe matches a word that a shell takes literally.
var shellSafe = regexp.MustCompile(`^[\w./=:,+@-]+$`)

// shellQuote quotes a word if it needs it, so that a command which holds it can be pasted into a shell.
func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// shellJoin returns a command as a line for a shell.
// A search of a command stores this line as its key, so the text must not change.
func shellJoin(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellQuote(arg)
	}
	return strings.Join(words, " ")
}

// pastable rewrites a line of shellJoin's so that it survives a terminal. Newlines stay. Any other control character,
// and a byte that is not UTF-8, lies within quotes there, and becomes a printf that every shell has.
func pastable(line string) string {
	var out strings.Builder
	for line != "" {
		r, size := utf8.DecodeRuneInString(line)
		invalid := r == utf8.RuneError && size == 1
		if invalid || (unicode.IsControl(r) && r != '\n') {
			for _, b := range []byte(line[:size]) {
				fmt.Fprintf(&out, `'"$(printf '\%o')"'`, b)
			}
		} else {
			out.WriteString(line[:size])
		}
		line = line[size:]
	}
	return out.String()
}

// count returns a number with its noun: "1 sample", "2 samples".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// classText returns a class's number, with its name if labels has one.
func classText(labels []string, class int) string {
	if class < len(labels) {
		return fmt.Sprintf("%d (%s)", class, labels[class])
	}
	return fmt.Sprint(class)
}

// settingsText returns settings as name=value, in order of name.
func settingsText(config map[string]any) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(config)) {
		parts = append(parts, fmt.Sprintf("%s=%.200s", name, valueText(config[name])))
	}
	return strings.Join(parts, " ")
}

// valueText returns a setting's value. A number that is not whole gets three significant digits, or more near 1.
func valueText(v any) string {
	x, ok := v.(float64)
	if !ok || x == float64(int64(x)) {
		return fmt.Sprint(v)
	}
	digits := 3
	if x > 0.99 && x < 1 { // as in a momentum, it is the distance from 1 that matters
		digits = 1 - int(math.Floor(math.Log10(1-x)))
	}
	return fmt.Sprintf("%.*g", digits, x)
}

// metricText returns a trial's score with four decimals, or four significant digits if it is very small or large.
func metricText(x float64) string {
	size := math.Abs(x)
	if size != 0 && (size < 0.01 || size >= 1e4) {
		return fmt.Sprintf("%.4g", x)
	}
	return fmt.Sprintf("%.4f", x)
}
