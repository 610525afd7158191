package wds

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxPattern  = 4096     // bytes in a brace pattern
	maxExpanded = 64 << 20 // bytes in all its names
)

var (
	numberRange = regexp.MustCompile(`^(\d+)\.\.(\d+)(?:\.\.(\d+))?$`)
	errTooMany  = fmt.Errorf("it gives more than the limit of %d names, or of %d MiB of them", maxShards, maxExpanded>>20)
)

// expandBraces expands {a,b} and {000..012} as a shell does. Other braces stand for themselves.
func expandBraces(pattern string) ([]string, error) {
	if !strings.Contains(pattern, "{") {
		return []string{pattern}, nil
	} else if len(pattern) > maxPattern {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(pattern), maxPattern)
	}
	w := parseWord(pattern)
	count := w.count()
	if count > maxShards || count*len(pattern) > maxExpanded {
		return nil, errTooMany
	}
	names := make([]string, count)
	for i := range names {
		names[i] = string(w.appendAt(nil, i))
	}
	return names, nil
}

// A word is a parsed pattern, which can be measured before it is expanded.
type word []piece

// A piece is text, followed by one of count choices: words if there are any, or else numbers if width is not 0.
type piece struct {
	text               string
	count              int // at most maxShards+1
	words              []word
	first, step, width int
}

func parseWord(pattern string) (w word) {
	for open := 0; open < len(pattern); open++ {
		if pattern[open] != '{' {
			continue
		}
		parts, end := splitGroup(pattern[open:])
		var p piece
		if len(parts) == 1 {
			p = parseRange(parts[0])
		} else {
			for _, part := range parts {
				choice := parseWord(part)
				p.words, p.count = append(p.words, choice), min(p.count+choice.count(), maxShards+1)
			}
		}
		if p.count > 0 {
			p.text = pattern[:open]
			w, pattern, open = append(w, p), pattern[open+end:], -1
		}
	}
	return append(w, piece{text: pattern, count: 1})
}

// splitGroup returns the parts between the commas of the group that begins s, and its length, if it is closed.
func splitGroup(s string) (parts []string, end int) {
	depth, start := 0, 1
	for i := range len(s) {
		switch {
		case s[i] == '{':
			depth++
		case s[i] == ',' && depth == 1:
			parts, start = append(parts, s[start:i]), i+1
		case s[i] == '}':
			if depth--; depth == 0 {
				return append(parts, s[start:i]), i + 1
			}
		}
	}
	return nil, 0
}

func parseRange(s string) piece {
	m := numberRange.FindStringSubmatch(s)
	if m == nil {
		return piece{}
	}
	first, err1 := strconv.Atoi(m[1])
	last, err2 := strconv.Atoi(m[2])
	if err1 != nil || err2 != nil {
		return piece{count: maxShards + 1}
	}
	step, _ := strconv.Atoi(m[3])
	p := piece{first: first, step: max(step, 1), width: 1}
	if last < first {
		p.step = -p.step
	}
	p.count = min((last-first)/p.step, maxShards) + 1
	if len(m[1]) > 1 && m[1][0] == '0' || len(m[2]) > 1 && m[2][0] == '0' {
		p.width = max(len(m[1]), len(m[2]))
	}
	return p
}

// count returns the number of names, or maxShards+1 if there are more.
func (w word) count() int {
	n := int64(1)
	for _, p := range w {
		n = min(n*int64(p.count), maxShards+1)
	}
	return int(n)
}

// appendAt appends name i. The last piece varies fastest.
func (w word) appendAt(dst []byte, i int) []byte {
	rest := w.count()
	for _, p := range w {
		rest /= p.count
		choice := i / rest % p.count
		dst = append(dst, p.text...)
		if p.width > 0 {
			dst = fmt.Appendf(dst, "%0*d", p.width, p.first+choice*p.step)
		}
		for _, w := range p.words {
			if choice < w.count() {
				dst = w.appendAt(dst, choice)
				break
			}
			choice -= w.count()
		}
	}
	return dst
}
