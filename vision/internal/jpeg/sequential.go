package jpeg

import "github.com/gaggle-ml/gaggle/internal/kernel"

// A block holds quantized coefficients, row by row.
type block = [kernel.BlockSize]int16

const lastCoefficient = kernel.BlockSize - 1

// naturalOrder maps a place in zigzag order to its index in a block. Places that only damage reaches map to the last
// coefficient, as in libjpeg. Those that endOfBlock leads to map to the DC coefficient.
var naturalOrder = func() (order [256]uint8) {
	k := 0
	for diagonal := range 2*blockSide - 1 {
		for i := max(0, diagonal-blockSide+1); i <= min(diagonal, blockSide-1); i++ {
			row, column := i, diagonal-i
			if diagonal%2 == 0 {
				row, column = column, row
			}
			order[k] = uint8(row*blockSide + column)
			k++
		}
	}
	for ; k < endOfBlock; k++ {
		order[k] = lastCoefficient
	}
	return order
}()

// decodeBlock decodes a block of a scan that holds DC coefficients.
func (s *scan) decodeBlock(p *part, b *block, wanted bool) {
	window := s.peek(s.pos)
	if s.kind == refineDC {
		b[0] |= int16(window>>63) << s.shift
		s.pos++
		return
	}
	sym := p.dc.next(window, &s.reader)
	difference, window := sym.read(window)
	s.pos += sym.length()
	p.predictor += difference

	switch {
	case s.kind == firstDC:
	case wanted && p.side > 1:
		s.readAC(p.ac, b, window)
	default:
		s.skipAC(p.ac, window)
	}
	b[0] = p.predictor << (s.shift % 16)
}

// readAC reads a sequential block's AC coefficients, and spoils its DC coefficient. This loop is most of the time
// that decoding takes. It looks each pair up in what is left of the last window, while the next one loads.
func (r *reader) readAC(t *table, b *block, rest uint64) {
	pos := r.pos
	for k := uint8(0); k < lastCoefficient; {
		p := t.pairs[rest>>(64-lookupBits)]
		sym := p.both()
		if first := k + p.firstAdvance(); first < lastCoefficient {
			b[naturalOrder[first]%kernel.BlockSize] = p.firstValue()
		} else { // the block ends within the pair, or the code is long
			sym = t.next(r.peek(pos), r)
		}
		var value int16
		value, rest = sym.read(r.peek(pos))
		pos += sym.length()
		k += sym.advance()
		b[naturalOrder[k]%kernel.BlockSize] = value
	}
	r.pos = pos
}

// skipAC passes over what readAC would read.
func (r *reader) skipAC(t *table, rest uint64) {
	pos := r.pos
	for k := uint8(0); k < lastCoefficient; {
		p := t.pairs[rest>>(64-lookupBits)]
		sym := p.both()
		if k+p.firstAdvance() >= lastCoefficient {
			sym = t.next(r.peek(pos), r)
		}
		_, rest = sym.read(r.peek(pos))
		pos += sym.length()
		k += sym.advance()
	}
	r.pos = pos
}
