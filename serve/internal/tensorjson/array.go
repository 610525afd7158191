package tensorjson

import (
	"errors"
	"fmt"
	"strings"
)

// MaxDimensions bounds the nesting of an Array.
const MaxDimensions = 8

// ErrTooMany means that an array has more numbers than its limit.
var ErrTooMany = errors.New("too many numbers")

// An Array is a tensor that was written as nested lists of numbers. All the lists at one depth are equally long.
type Array struct {
	Shape  []int     // while it is being read, -1 for each depth at which no list has ended yet
	Values []float32 // in row-major order

	limit int                // the most values to accept
	index [MaxDimensions]int // of the element that is being read
}

// Array reads nested lists of up to limit numbers into a, reusing its memory.
func (p *Parser) Array(a *Array, limit int) error {
	a.Shape = a.Shape[:0]
	a.Values = a.Values[:0]
	a.limit = limit
	if p.Peek() != '[' {
		return p.typeError("a list")
	}
	return a.readList(p, 0)
}

// Brackets formats a shape or an index as [1][28][28].
func Brackets(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", "][") }

// position formats the first n coordinates of the current index, for a message.
func (a *Array) position(n int) string { return Brackets(a.index[:n]) }

// readList reads the list whose bracket is at the parser's position. The first list at each depth fixes that dimension.
func (a *Array) readList(p *Parser, depth int) error {
	if depth == len(a.Shape) {
		if len(a.Values) > 0 {
			return fmt.Errorf("a list among numbers at %s", a.position(depth))
		}
		if depth == MaxDimensions {
			return fmt.Errorf("more than %d dimensions", MaxDimensions)
		}
		a.Shape = append(a.Shape, -1)
	}

	p.pos++
	length := &a.index[depth] // the elements read so far
	*length = 0
	for !p.consume(']') {
		if *length > 0 && !p.consume(',') {
			return p.syntaxError()
		}
		var err error
		if p.Peek() == '[' {
			err = a.readList(p, depth+1)
			*length++
		} else {
			err = a.readNumbers(p, depth)
		}
		if err != nil {
			return err
		}
	}

	if want := a.Shape[depth]; want >= 0 && want != *length {
		return fmt.Errorf("ragged lists: %s has length %d, and those before it have %d", a.position(depth), *length, want)
	}
	a.Shape[depth] = *length
	return nil
}

// readNumbers reads one number of a list, and more for as long as they follow after just "," or ", ". It leaves any
// other separator to readList. This is the hot loop, so it keeps its state in local variables until it returns.
func (a *Array) readNumbers(p *Parser, depth int) error {
	text, pos, values := p.text, p.pos, a.Values
	for {
		x, end := parseNumber(text, pos)
		if end == pos || !finite(x) || depth+1 != len(a.Shape) || len(values) == a.limit {
			a.index[depth] += len(values) - len(a.Values)
			p.pos = pos
			return a.elementError(p, depth, end > pos, x)
		}
		values = append(values, x)

		if end+2 < len(text) && text[end] == ',' {
			pos = end + 1
			if text[pos] == ' ' {
				pos++
			}
			// This range also has '.' and '/', which parseNumber refuses.
			if text[pos] >= '-' && text[pos] <= '9' {
				continue
			}
		}

		a.index[depth] += len(values) - len(a.Values)
		a.Values = values
		p.pos = end
		return nil
	}
}

// finite reports whether x is neither infinite nor NaN.
func finite(x float32) bool { return x-x == 0 }

// elementError says why readNumbers refused the element at the parser's position. If that is a number, x is its value.
func (a *Array) elementError(p *Parser, depth int, isNumber bool, x float32) error {
	raw, err := p.Raw()
	switch {
	case err != nil:
		return err
	case !isNumber:
		return fmt.Errorf("%s at %s", excerpt(raw), a.position(depth+1))
	case !finite(x):
		return fmt.Errorf("%s at %s, which is too large for a float32", excerpt(raw), a.position(depth+1))
	case depth+1 != len(a.Shape):
		return fmt.Errorf("a number among lists at %s", a.position(depth+1))
	}
	return ErrTooMany
}
