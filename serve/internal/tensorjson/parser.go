// Package tensorjson reads and writes JSON that holds large arrays, several times faster than a general decoder.
//
// Its errors name what was found, so that a caller can put "expected …; found " before them.
package tensorjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxDepth bounds the nesting of a value that Raw, Skip or Decode reads.
const MaxDepth = 32

// A Parser reads one JSON text from start to end. Its caller calls the method for the value that it expects next.
type Parser struct {
	text []byte
	pos  int // of the next byte to read
}

// Reset starts on a new text, which may begin with a byte order mark.
func (p *Parser) Reset(text []byte) {
	const byteOrderMark = "\ufeff"
	p.text = text
	p.pos = 0
	if bytes.HasPrefix(text, []byte(byteOrderMark)) {
		p.pos = len(byteOrderMark)
	}
}

// Peek skips white space, and returns the next byte without reading it. At the end of the text it returns 0.
func (p *Parser) Peek() byte {
	for ; p.pos < len(p.text); p.pos++ {
		// The first comparison settles nearly every byte.
		if c := p.text[p.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// skipSpace moves to the next byte that is not white space.
func (p *Parser) skipSpace() { p.Peek() }

// PeekWithin is like Peek, but looks past any opening brackets, to the first element of nested lists.
func (p *Parser) PeekWithin() byte {
	ahead := *p
	for ahead.consume('[') {
	}
	return ahead.Peek()
}

// PeekFirst is like Peek, but returns the first byte of a list's first element, or 0 if no list is next.
func (p *Parser) PeekFirst() byte {
	ahead := *p
	if !ahead.consume('[') {
		return 0
	}
	return ahead.Peek()
}

// AtNull reports whether the next value begins as null does. It does not read the value.
func (p *Parser) AtNull() bool { return p.Peek() == 'n' }

// consume skips white space, reads the next byte if it is c, and reports whether it was.
func (p *Parser) consume(c byte) bool {
	if p.Peek() != c {
		return false
	}
	p.pos++
	return true
}

// End returns an error if anything but white space is left.
func (p *Parser) End() error {
	p.skipSpace()
	if p.pos < len(p.text) {
		return fmt.Errorf("more after the JSON object, at byte %d", p.pos)
	}
	return nil
}

// List reads a list. It calls element for each element, which element must read.
func (p *Parser) List(element func() error) error { return p.sequence('[', ']', "a list", element) }

// Object reads an object. It calls member with each key, whose value member must read.
func (p *Parser) Object(member func(key []byte) error) error {
	return p.sequence('{', '}', "a JSON object", func() error {
		key, err := p.String()
		if err != nil || !p.consume(':') {
			return p.syntaxError()
		}
		return member(key)
	})
}

// sequence reads elements that are separated by commas, between two delimiters. kind names it in a message.
func (p *Parser) sequence(opening, closing byte, kind string, element func() error) error {
	if !p.consume(opening) {
		return p.typeError(kind)
	}
	if p.consume(closing) {
		return nil
	}
	for {
		if err := element(); err != nil {
			return err
		}
		if p.consume(closing) {
			return nil
		}
		if !p.consume(',') {
			return p.syntaxError()
		}
	}
}

// String reads a string. The result may share the text's memory.
func (p *Parser) String() ([]byte, error) {
	if p.Peek() != '"' {
		return nil, p.typeError("a string")
	}

	// ASCII with no escapes needs no decoding.
	start := p.pos + 1
	for i := start; i < len(p.text); i++ {
		c := p.text[i]
		if c == '"' {
			p.pos = i + 1
			return p.text[start:i], nil
		}
		if c < ' ' || c == '\\' || c >= utf8.RuneSelf {
			break
		}
	}

	var s string
	err := p.Decode(&s)
	return []byte(s), err
}

// Bool reads true or false.
func (p *Parser) Bool() (bool, error) {
	raw, err := p.Raw()
	if err != nil {
		return false, err
	}
	switch string(raw) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, fmt.Errorf("%s, which is neither true nor false", excerpt(raw))
}

// Count reads a whole number that is not negative. It refuses one with so many digits that it might overflow.
func (p *Parser) Count() (int, error) {
	p.skipSpace()
	n, end := 0, p.pos
	for ; end < len(p.text) && isDigit(p.text[end]) && n < 1<<40; end++ {
		n = 10*n + int(p.text[end]-'0')
	}

	digits := end - p.pos
	leadingZero := digits > 1 && p.text[p.pos] == '0'
	complete := end == len(p.text) || strings.IndexByte(",]} \t\r\n", p.text[end]) >= 0
	if digits == 0 || leadingZero || !complete {
		return 0, p.typeError("a count")
	}
	p.pos = end
	return n, nil
}

// Raw reads any value, and returns its text.
func (p *Parser) Raw() ([]byte, error) {
	p.skipSpace()
	end, err := p.valueEnd()
	if err != nil {
		return nil, err
	}
	raw := p.text[p.pos:end]
	if !json.Valid(raw) {
		p.pos += errorOffset(raw)
		return nil, p.syntaxError()
	}
	p.pos = end
	return raw, nil
}

var errTooDeep = fmt.Errorf("JSON nested more than %d deep", MaxDepth)

// valueEnd returns where the value at the parser's position ends. It only matches quotes and brackets,
// and does not check that the value is valid.
func (p *Parser) valueEnd() (int, error) {
	depth, inString := 0, false
	for i := p.pos; i < len(p.text); i++ {
		c := p.text[i]
		switch {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case depth == 0 && strings.IndexByte(",:]} \t\r\n", c) >= 0:
			return i, nil
		case c == '[' || c == '{':
			depth++
			if depth > MaxDepth {
				return 0, errTooDeep
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return len(p.text), nil
}

// Skip reads any value, and discards it.
func (p *Parser) Skip() error {
	_, err := p.Raw()
	return err
}

// Decode reads a value into v, as [json.Unmarshal] does.
func (p *Parser) Decode(v any) error {
	raw, err := p.Raw()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(raw, v); err != nil {
		return fmt.Errorf("%s, which is of another type", excerpt(raw))
	}
	return nil
}

// syntaxError returns the error for JSON that is not valid at the parser's position.
func (p *Parser) syntaxError() error {
	p.skipSpace()
	rest := p.text[p.pos:]
	if len(rest) == 0 {
		return fmt.Errorf("JSON that is not valid at byte %d: it ends too soon", p.pos)
	}
	return fmt.Errorf("JSON that is not valid at byte %d: %.20q", p.pos, rest[:min(len(rest), 20)])
}

// typeError reads the next value, and returns an error saying that it is not of the kind that was expected.
func (p *Parser) typeError(kind string) error {
	raw, err := p.Raw()
	if err != nil {
		return err
	}
	return fmt.Errorf("%s, which is not %s", excerpt(raw), kind)
}

// errorOffset returns the offset in an invalid value from which a message should quote it: that of the first bad byte,
// or 0 for a short value such as NaN, which is clearer whole.
func errorOffset(raw []byte) int {
	if len(raw) <= 8 {
		return 0
	}
	err := json.Unmarshal(raw, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset > 0 {
		return int(syntax.Offset) - 1
	}
	return 0
}

// excerpt returns up to the first 40 characters of a value, for a message.
func excerpt(raw []byte) string { return fmt.Sprintf("%.40s", raw) }
