package serve

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxNumbers = 1 << 24
	maxDepth   = 8
)

var errTooMany = errors.New("too many numbers")

// decodeImages reads {"images": […]}, in which there must be at least one image, and each of the given shape.
func decodeImages(body io.Reader, shape []int) ([]float32, error) {
	a := array{}
	err := a.readRequest(body)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("JSON that is not valid at byte %d: %w", syntax.ByteOffset, syntax.Err)
	} else if err == nil && (len(a.values) == 0 || len(a.shape) == 0 || !slices.Equal(a.shape[1:], shape)) {
		err = fmt.Errorf("shape %s", brackets(a.shape))
	}
	if err != nil {
		return nil, fmt.Errorf(`expected "images" of shape [N]%s, found %w`, brackets(shape), err)
	}
	return a.values, nil
}

func brackets(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", "][") }

// An array collects nested JSON lists of numbers. The first list at each depth fixes that dimension.
type array struct {
	shape  []int // -1 until a list at that depth has ended
	values []float32
}

func (a *array) readRequest(body io.Reader) error {
	buffered := bufio.NewReaderSize(body, 16)
	if start, _ := buffered.Peek(3); string(start) == "\ufeff" {
		_, _ = buffered.Discard(3)
	}
	d := jsontext.NewDecoder(buffered)
	if open, err := d.ReadToken(); err == io.EOF {
		return errors.New("an empty body")
	} else if err != nil {
		return err
	} else if open.Kind() != '{' {
		return errors.New("a body that is not a JSON object")
	}
	found := false
	for {
		key, err := d.ReadToken()
		if err != nil {
			return err
		} else if key.Kind() == '}' {
			break
		}
		if key.String() == "images" {
			found, err = true, a.read(d, 0)
		} else {
			err = d.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err == nil {
		return errors.New("more after the JSON object")
	} else if err != io.EOF {
		return err
	}
	if !found {
		return errors.New("no such key")
	}
	return nil
}

func (a *array) read(d *jsontext.Decoder, depth int) error {
	if d.PeekKind() != '[' {
		return a.readNumber(d, depth)
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if depth == len(a.shape) {
		if len(a.values) > 0 {
			return fmt.Errorf("a list among numbers at %s", d.StackPointer())
		} else if depth == maxDepth {
			return fmt.Errorf("more than %d dimensions", maxDepth)
		}
		a.shape = append(a.shape, -1)
	}
	n := 0
	for ; d.PeekKind() != ']'; n++ {
		if err := a.read(d, depth+1); err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if a.shape[depth] >= 0 && a.shape[depth] != n {
		return fmt.Errorf("ragged lists: %s has length %d, and those before it have %d", d.StackPointer(), n, a.shape[depth])
	}
	a.shape[depth] = n
	return nil
}

func (a *array) readNumber(d *jsontext.Decoder, depth int) error {
	text, err := d.ReadValue()
	switch {
	case err != nil:
		return err
	case text.Kind() != '0' || depth == 0:
		return fmt.Errorf("%.40s at %s", text, d.StackPointer())
	case depth != len(a.shape):
		return fmt.Errorf("a number among lists at %s", d.StackPointer())
	case len(a.values) == maxNumbers:
		return errTooMany
	}
	value, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		return fmt.Errorf("%.40s at %s, which is too large for a float32", text, d.StackPointer())
	}
	a.values = append(a.values, float32(value))
	return nil
}
