// Package tensorjson reads JSON that holds large arrays of numbers, several times faster than a general decoder.
package tensorjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// MaxDepth bounds the nesting of any value.
const MaxDepth = 32

// A Parser walks one JSON text. Its caller says what comes next.
type Parser struct {
	text []byte
	at   int
}

// Reset begins a text, which may have a byte order mark.
func (p *Parser) Reset(text []byte) {
	if p.text, p.at = text, 0; bytes.HasPrefix(text, []byte("\ufeff")) {
		p.at = 3
	}
}

// Peek returns the first byte of what comes next, or 0 at the end.
func (p *Parser) Peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// PeekWithin is like Peek, but looks inside any lists that open.
func (p *Parser) PeekWithin() byte {
	ahead := *p
	for ahead.take('[') {
	}
	return ahead.Peek()
}

func (p *Parser) take(c byte) bool {
	if p.Peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *Parser) invalid() error {
	if p.Peek(); p.at == len(p.text) {
		return fmt.Errorf("JSON that is not valid at byte %d: it ends too soon", p.at)
	}
	return fmt.Errorf("JSON that is not valid at byte %d: %.20q", p.at, p.text[p.at:min(p.at+20, len(p.text))])
}

// End reports whether anything but space is left.
func (p *Parser) End() error {
	if p.Peek(); p.at < len(p.text) {
		return fmt.Errorf("more after the JSON object, at byte %d", p.at)
	}
	return nil
}

// List calls element for each element of a list, which it must read.
func (p *Parser) List(element func() error) error { return p.sequence('[', ']', "a list", element) }

// Object calls member for each key of an object, whose value it must read.
func (p *Parser) Object(member func(key []byte) error) error {
	return p.sequence('{', '}', "a JSON object", func() error {
		key, err := p.String()
		if err != nil || !p.take(':') {
			return p.invalid()
		}
		return member(key)
	})
}

func (p *Parser) sequence(open, close byte, what string, element func() error) error {
	if !p.take(open) {
		return p.unexpected(what)
	}
	if p.take(close) {
		return nil
	}
	for {
		if err := element(); err != nil || p.take(close) {
			return err
		}
		if !p.take(',') {
			return p.invalid()
		}
	}
}

func (p *Parser) unexpected(what string) error {
	raw, err := p.Raw()
	if err != nil {
		return err
	}
	return fmt.Errorf("%.40s, which is not %s", raw[:min(len(raw), 160)], what)
}

// String reads a string. The result may share the text's memory.
func (p *Parser) String() ([]byte, error) {
	if p.Peek() != '"' {
		return nil, p.unexpected("a string")
	}
	for i := p.at + 1; i < len(p.text) && p.text[i] >= ' ' && p.text[i] != '\\' && p.text[i] < 0x80; i++ {
		if p.text[i] == '"' {
			plain := p.text[p.at+1 : i]
			p.at = i + 1
			return plain, nil
		}
	}
	var s string
	err := p.Decode(&s)
	return []byte(s), err
}

var errTooDeep = fmt.Errorf("JSON nested more than %d deep", MaxDepth)

// Raw reads any value, and returns its text.
func (p *Parser) Raw() ([]byte, error) {
	p.Peek()
	end, depth, quoted := p.at, 0, false
	for ; end < len(p.text); end++ {
		c := p.text[end]
		if !quoted && depth == 0 && (strings.IndexByte(",:]} \t\r\n", c) >= 0) {
			break
		}
		switch {
		case quoted && c == '\\':
			end++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > MaxDepth {
				return nil, errTooDeep
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	raw := p.text[p.at:min(end, len(p.text))]
	if !json.Valid(raw) {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(raw, new(json.RawMessage))); ok && syntax.Offset > 0 && len(raw) > 8 {
			p.at += int(syntax.Offset) - 1
		}
		return nil, p.invalid()
	}
	p.at += len(raw)
	return raw, nil
}

// Skip reads any value.
func (p *Parser) Skip() error {
	_, err := p.Raw()
	return err
}

// Decode reads a value as the standard library does.
func (p *Parser) Decode(v any) error {
	raw, err := p.Raw()
	if err != nil {
		return err
	}
	if json.Unmarshal(raw, v) != nil {
		return fmt.Errorf("%.40s, which is of another type", raw[:min(len(raw), 160)])
	}
	return nil
}

// Count reads a whole number that is not negative.
func (p *Parser) Count() (int, error) {
	p.Peek()
	n, end := 0, p.at
	for ; end < len(p.text) && p.text[end]-'0' <= 9 && n < 1<<40; end++ {
		n = 10*n + int(p.text[end]-'0')
	}
	if end == p.at || p.text[p.at] == '0' && end > p.at+1 || end < len(p.text) && strings.IndexByte(",]} \t\r\n", p.text[end]) < 0 {
		return 0, p.unexpected("a count")
	}
	p.at = end
	return n, nil
}
