package pattern

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxPattern  = 4096     // bytes in a brace pattern
	maxExpanded = 64 << 20 // bytes in all its names

	tooMany = maxNames + 1 // counts of names stop here, so that they cannot overflow
)

var (
	numberRange = regexp.MustCompile(`^(\d+)\.\.(\d+)(?:\.\.(\d+))?$`)
	errTooMany  = fmt.Errorf("it gives more than the limit of %d names, or of %d MiB of them", maxNames, maxExpanded>>20)
)

// expandBraces expands {a,b} and {000..012} as a shell does. Other braces stand for themselves.
func expandBraces(pattern string) ([]string, error) {
	if !strings.Contains(pattern, "{") {
		return []string{pattern}, nil
	}
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(pattern), maxPattern)
	}
	parsed := parsePattern(pattern)
	count := parsed.count()
	if count > maxNames || count*len(pattern) > maxExpanded {
		return nil, errTooMany
	}
	names := make([]string, count)
	for i := range names {
		names[i] = string(parsed.appendName(nil, i))
	}
	return names, nil
}

// A bracePattern is a parsed pattern: segments that follow one another. Its names can be counted before any is made.
type bracePattern []segment

// A segment is literal text, followed by a list such as {a,b}, by a range such as {1..9}, or by nothing.
type segment struct {
	text  string
	count int // of the strings that it stands for, up to tooMany

	alternatives []bracePattern // of a list

	// A range is count numbers from first on, each padded with zeros to width digits. If there is none, width is 0.
	first, step, width int
}

func parsePattern(s string) bracePattern {
	var pattern bracePattern
	textStart := 0
	for i := 0; i < len(s); i++ {
		if s[i] != '{' {
			continue
		}
		group, length := parseGroup(s[i:])
		if group.count == 0 {
			continue // the brace is literal text
		}
		group.text = s[textStart:i]
		pattern = append(pattern, group)
		textStart = i + length
		i = textStart - 1
	}
	return append(pattern, segment{text: s[textStart:], count: 1})
}

// parseGroup parses the list or range with which s begins, and returns its length. If s begins with neither, the
// segment's count is 0.
func parseGroup(s string) (group segment, length int) {
	parts, length := splitGroup(s)
	if len(parts) == 1 {
		return parseRange(parts[0]), length
	}
	for _, part := range parts {
		alternative := parsePattern(part)
		group.alternatives = append(group.alternatives, alternative)
		group.count = min(group.count+alternative.count(), tooMany)
	}
	return group, length
}

// splitGroup returns the parts between the commas of the group with which s begins, and the group's length with its
// braces. It returns no parts if the group is not closed.
func splitGroup(s string) (parts []string, length int) {
	depth, start := 0, 1
	for i := range len(s) {
		switch {
		case s[i] == '{':
			depth++
		case s[i] == ',' && depth == 1:
			parts = append(parts, s[start:i])
			start = i + 1
		case s[i] == '}':
			depth--
			if depth == 0 {
				return append(parts, s[start:i]), i + 1
			}
		}
	}
	return nil, 0
}

// parseRange parses FIRST..LAST or FIRST..LAST..STEP. For anything else, the segment's count is 0.
func parseRange(s string) segment {
	match := numberRange.FindStringSubmatch(s)
	if match == nil {
		return segment{}
	}
	firstText, lastText, stepText := match[1], match[2], match[3]
	first, firstErr := strconv.Atoi(firstText)
	last, lastErr := strconv.Atoi(lastText)
	if firstErr != nil || lastErr != nil { // out of range
		return segment{count: tooMany}
	}
	step, _ := strconv.Atoi(stepText) // 0 if there is none

	r := segment{first: first, step: max(step, 1), width: 1}
	if last < first {
		r.step = -r.step
	}
	r.count = min((last-first)/r.step, tooMany-1) + 1
	if isZeroPadded(firstText) || isZeroPadded(lastText) {
		r.width = max(len(firstText), len(lastText))
	}
	return r
}

func isZeroPadded(number string) bool { return len(number) > 1 && number[0] == '0' }

// count returns the number of names, up to tooMany.
func (p bracePattern) count() int {
	n := int64(1)
	for _, seg := range p {
		n = min(n*int64(seg.count), tooMany)
	}
	return int(n)
}

// appendName appends name i. It reads i as a number with one digit for each segment, so the last varies fastest.
func (p bracePattern) appendName(dst []byte, i int) []byte {
	placeValue := p.count()
	for _, seg := range p {
		placeValue /= seg.count
		choice := i / placeValue % seg.count

		dst = append(dst, seg.text...)
		if seg.width > 0 {
			dst = fmt.Appendf(dst, "%0*d", seg.width, seg.first+choice*seg.step)
		}
		for _, alternative := range seg.alternatives {
			if choice < alternative.count() {
				dst = alternative.appendName(dst, choice)
				break
			}
			choice -= alternative.count()
		}
	}
	return dst
}
