package tensorjson

import (
	"errors"
	"fmt"
	"strings"
)

const maxDimensions = 8

// ErrTooMany means that an array has more numbers than its limit.
var ErrTooMany = errors.New("too many numbers")

// An Array is nested lists of numbers, of which those at each depth are equally long.
type Array struct {
	Shape  []int
	Values []float32

	limit int
	index [maxDimensions]int // of the element that is being read
}

// Array reads nested lists into a, reusing its memory.
func (p *Parser) Array(a *Array, limit int) error {
	a.Shape, a.Values, a.limit = a.Shape[:0], a.Values[:0], limit
	if p.Peek() != '[' {
		return p.unexpected("a list")
	}
	return a.list(p, 0)
}

// place names an element, or with a lesser depth the list that holds it.
func (a *Array) place(depth int) string { return Brackets(a.index[:depth]) }

// Brackets writes a shape as [1][28][28].
func Brackets(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", "][") }

// list reads one list. The first at each depth fixes that dimension.
func (a *Array) list(p *Parser, depth int) (err error) {
	if depth == len(a.Shape) {
		if len(a.Values) > 0 {
			return fmt.Errorf("a list among numbers at %s", a.place(depth))
		} else if depth == maxDimensions {
			return fmt.Errorf("more than %d dimensions", maxDimensions)
		}
		a.Shape = append(a.Shape, -1)
	}
	p.at++
	n := &a.index[depth]
	if *n = 0; !p.take(']') {
		for more := true; more; more = !p.take(']') {
			if *n > 0 && !p.take(',') {
				return p.invalid()
			}
			if p.Peek() == '[' {
				err = a.list(p, depth+1)
				*n++
			} else {
				err = a.numbers(p, depth)
			}
			if err != nil {
				return err
			}
		}
	}
	if want := a.Shape[depth]; want >= 0 && want != *n {
		return fmt.Errorf("ragged lists: %s has length %d, and those before it have %d", a.place(depth), *n, want)
	}
	a.Shape[depth] = *n
	return nil
}

// numbers reads at least one element that is not a list, and goes on while the next is plainly a number too.
func (a *Array) numbers(p *Parser, depth int) error {
	text, at, values := p.text, p.at, a.Values
	for {
		x, end := number(text, at)
		if end == at || x-x != 0 || depth+1 != len(a.Shape) || len(values) == a.limit {
			a.index[depth], p.at = a.index[depth]+len(values)-len(a.Values), at
			return a.refuse(p, depth, end > at, x)
		}
		if values = append(values, x); end+2 < len(text) && text[end] == ',' {
			if at = end + 1; text[at] == ' ' {
				at++
			}
			if text[at] >= '-' && text[at] <= '9' {
				continue
			}
		}
		a.index[depth], a.Values, p.at = a.index[depth]+len(values)-len(a.Values), values, end
		return nil
	}
}

func (a *Array) refuse(p *Parser, depth int, isNumber bool, x float32) error {
	raw, err := p.Raw()
	switch raw = raw[:min(len(raw), 160)]; {
	case err != nil:
		return err
	case !isNumber:
		return fmt.Errorf("%.40s at %s", raw, a.place(depth+1))
	case x-x != 0:
		return fmt.Errorf("%.40s at %s, which is too large for a float32", raw, a.place(depth+1))
	case depth+1 != len(a.Shape):
		return fmt.Errorf("a number among lists at %s", a.place(depth+1))
	}
	return ErrTooMany
}
