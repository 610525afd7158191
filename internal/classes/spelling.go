package classes

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Text returns a name that JSON can hold: each byte that is not UTF-8 is spelled out, as in `caf\xe9`.
func Text(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	var text strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, name[0])
		} else {
			text.WriteRune(r)
		}
		name = name[size:]
	}
	return text.String()
}

var spelledByte = regexp.MustCompile(`\\x[89a-f][0-9a-f]`)

// Bytes undoes [Text].
func Bytes(text string) string {
	name := spelledByte.ReplaceAllStringFunc(text, func(spelled string) string {
		b, _ := strconv.ParseUint(spelled[2:], 16, 8) // the pattern has two hexadecimal digits
		return string([]byte{byte(b)})
	})
	if Text(name) != text { // its backslashes are its own
		return text
	}
	return name
}

// Canonical returns the form that all spellings of a name share: its [Text], with accents composed as in NFC.
func Canonical(name string) string { return norm.NFC.String(Text(name)) }

// Same reports whether a and b spell one name.
func Same(a, b string) bool { return Canonical(a) == Canonical(b) }

// Merge returns the classes of some names, such as those of folders, and each name's class. They keep their order.
// A class keeps its own spelling, as [Text], unless it has several.
func Merge(names []string) (labels []string, numbers []int) {
	classOf := make(map[string]int, len(names))
	for _, name := range names {
		canonical := Canonical(name)
		class, found := classOf[canonical]
		if !found {
			class = len(labels)
			classOf[canonical] = class
			labels = append(labels, Text(name))
		} else if labels[class] != Text(name) {
			labels[class] = canonical
		}
		numbers = append(numbers, class)
	}
	return labels, numbers
}

// lossy returns a name as earlier versions of Gaggle stored it, with U+FFFD for each byte that is not UTF-8.
func lossy(name string) string { return string([]rune(Bytes(name))) }

// numeral returns the number that a name of digits spells, or else -1.
func numeral(name string) int {
	number, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return -1
	}
	return int(number)
}

// unpadded returns a numeral without its leading zeros, and any other name as it is.
func unpadded(name string) string {
	if number := numeral(name); number >= 0 {
		return strconv.Itoa(number)
	}
	return name
}
