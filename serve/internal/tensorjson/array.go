package tensorjson

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/gaggle-ml/gaggle/tensor"
)

// MaxDimensions bounds the nesting of an Array.
const MaxDimensions = 8

// ErrTooMany means that an array has more numbers than its limit.
var ErrTooMany = errors.New("too many numbers")

// An Array is a tensor whose memory can be used again.
type Array struct {
	DType tensor.DType
	Shape []int  // while it is being read, -1 for each depth at which no list has ended yet
	Data  []byte // in row-major order, and little-endian

	limit int                // the most bytes to accept
	index [MaxDimensions]int // of the element that is being read
}

// Reset empties the array, and gives it a type.
func (a *Array) Reset(dtype tensor.DType) {
	a.DType = dtype
	a.Shape = a.Shape[:0]
	a.Data = a.Data[:0]
}

// Len returns the number of elements.
func (a *Array) Len() int { return len(a.Data) / a.DType.Size() }

// Floats returns the elements of an array of float32s, which it shares.
func (a *Array) Floats() []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(a.Data))), len(a.Data)/4)
}

// Extend adds n elements to an array of float32s, and returns them for the caller to set.
func (a *Array) Extend(n int) []float32 {
	size := len(a.Data)
	a.Data = slices.Grow(a.Data, 4*n)[:size+4*n]
	return a.Floats()[size/4:]
}

// Array reads nested lists of up to limit elements of a type into a. All the lists at one depth must be equally long.
func (p *Parser) Array(a *Array, dtype tensor.DType, limit int) error {
	a.Reset(dtype)
	a.limit = limit * dtype.Size()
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
		if len(a.Data) > 0 {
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
		switch {
		case p.Peek() == '[':
			err = a.readList(p, depth+1)
			*length++
		case a.DType == tensor.F32:
			err = a.readFloats(p, depth)
		default:
			err = a.readElement(p, depth)
			*length++
		}
		if err != nil {
			return err
		}
	}

	if want := a.Shape[depth]; want >= 0 && want != *length {
		return fmt.Errorf("ragged lists: %s has length %d, and those before it have %d",
			a.position(depth), *length, want)
	}
	a.Shape[depth] = *length
	return nil
}

// readFloats reads one float32 of a list, and more for as long as they follow after just "," or ", ". It leaves any
// other separator to readList. This is the hot loop, so it keeps its state in local variables until it returns.
func (a *Array) readFloats(p *Parser, depth int) error {
	text, pos, data := p.text, p.pos, a.Data
	for {
		x, end := parseNumber(text, pos)
		if end == pos || !finite(x) || depth+1 != len(a.Shape) || len(data) == a.limit {
			a.index[depth] += (len(data) - len(a.Data)) / 4
			p.pos = pos
			return a.elementError(p, depth)
		}
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))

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

		a.index[depth] += (len(data) - len(a.Data)) / 4
		a.Data = data
		p.pos = end
		return nil
	}
}

// readElement reads one element of any type.
func (a *Array) readElement(p *Parser, depth int) error {
	bits, end, fits := parseElement(p.text, p.pos, a.DType)
	if !fits || depth+1 != len(a.Shape) || len(a.Data) == a.limit {
		return a.elementError(p, depth)
	}
	a.Data = binary.LittleEndian.AppendUint64(a.Data, bits)[:len(a.Data)+a.DType.Size()]
	p.pos = end
	return nil
}

// elementError says why the element at the parser's position was refused.
func (a *Array) elementError(p *Parser, depth int) error {
	start := p.pos
	_, end, fits := parseElement(p.text, start, a.DType)
	raw, err := p.Raw()
	where := a.position(depth + 1)
	switch {
	case err != nil:
		return err
	case !fits && end > start && isFloat(a.DType):
		return fmt.Errorf("%s at %s, which is too large for a %s", excerpt(raw), where, a.DType)
	case !fits:
		return fmt.Errorf("%s at %s, which is no %s", excerpt(raw), where, a.DType)
	case depth+1 != len(a.Shape):
		return fmt.Errorf("a number among lists at %s", where)
	}
	return ErrTooMany
}
