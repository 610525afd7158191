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

// readUnit reads a unit of a sequential scan.
func (s *scan) readUnit(unit int, wanted bool) {
	pos := s.pos
	for i := range s.members {
		m := &s.members[i]
		window := s.peek(pos)
		sym := m.dc.next(window, &s.reader)
		difference, rest := sym.read(window)
		pos += sym.length()
		m.predictor += difference
		if wanted && m.side > 1 {
			pos = s.readAC(m.ac, m.block(unit), pos, rest)
		} else {
			pos = s.skipAC(m.ac, pos, rest)
		}
		if wanted {
			m.block(unit)[0] = m.predictor
		}
	}
	s.pos = pos
}

// readAC reads a sequential block's AC coefficients, spoils its DC coefficient, and returns the next position.
// This loop takes most of the time. It looks each pair up in the rest of the last window, while the next one loads.
func (r *reader) readAC(t *table, b *block, pos uint, rest uint64) uint {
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
	return pos
}

// skipAC passes over what readAC would read.
func (r *reader) skipAC(t *table, pos uint, rest uint64) uint {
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
	return pos
}
