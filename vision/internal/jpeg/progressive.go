package jpeg

import (
	"encoding/binary"
	"math/bits"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// decodeDC decodes a unit of a progressive scan of DC coefficients.
func (s *scan) decodeDC(unit int) {
	for i := range s.members {
		m, window := &s.members[i], s.peek(s.pos)
		if s.kind == refineDC {
			m.block(unit)[0] |= int16(window>>63) << (s.shift % 16)
			s.pos++
			continue
		}
		sym := m.dc.next(window, &s.reader)
		difference, _ := sym.read(window)
		s.pos += sym.length()
		m.predictor += difference
		m.block(unit)[0] = m.predictor << (s.shift % 16)
	}
}

// decodeBand decodes a block of a progressive scan of AC coefficients. Even a block that is not wanted must keep track
// of which coefficients are not zero, since that decides how many bits a refinement has.
func (s *scan) decodeBand(at int, wanted bool) {
	p := &s.parts[0]
	switch {
	case s.emptyBlocks > 0 && (s.kind == firstAC || p.nonzero[at] == 0):
		s.emptyBlocks--
	case s.kind == refineAC:
		s.refineBand(p.ac, p.block(at), &p.nonzero[at], wanted)
	default:
		p.nonzero[at] |= s.readBand(p.ac, p.block(at))
	}
}

// readBand reads the high bits of a band's coefficients, and returns the set of those that are not zero.
func (s *scan) readBand(t *table, b *block) (nonzero uint64) {
	pos, rest := s.pos, s.peek(s.pos)
	for k := s.first - 1; k < s.last; {
		sym := t.lookup[rest>>(64-lookupBits)] // as in readAC, this does not wait for the next window
		if sym == longCode {
			sym = t.search(s.peek(pos), &s.reader)
		}
		var value int16
		value, rest = sym.read(s.peek(pos))
		pos += sym.length()
		if sym.advance() == endOfBlock {
			s.emptyBlocks = int(value) - 1
			break
		}
		k += uint(sym.advance())
		if value != 0 {
			b[naturalOrder[uint8(k)]%kernel.BlockSize] = value << (s.shift % 16)
			nonzero |= 1 << (k % 64)
		}
	}
	s.pos = pos
	return nonzero
}

// refineBand reads one more bit of each coefficient in a band. Symbols place those that stop being zero.
// Each that was already not zero has a correction bit, after the symbol whose run passes over it.
func (s *scan) refineBand(t *table, b *block, nonzero *uint64, wanted bool) {
	band := uint64(1)<<(s.last+1) - uint64(1)<<s.first
	old := *nonzero & band
	var corrections uint64 // from the highest bit down
	var count uint
	if s.emptyBlocks == 0 {
		corrections, count = s.readNew(t, b, nonzero, band&^old)
	}
	s.emptyBlocks = max(s.emptyBlocks-1, 0)
	if old == 0 {
		return
	}
	corrections |= s.peekAll(s.pos) >> (count % 64)
	s.pos += uint(bits.OnesCount64(old)) - count
	if !wanted {
		return
	}
	bit := int16(1) << (s.shift % 16)
	for ; old != 0; old &= old - 1 {
		c := &b[naturalOrder[bits.TrailingZeros64(old)]%kernel.BlockSize]
		step, sign := bit&int16(int64(corrections)>>63), *c>>15
		*c += step ^ sign - sign // away from zero
		corrections <<= 1
	}
}

// readNew reads a refinement's symbols for one block, given the set of its band's coefficients that are still zero.
// It returns the correction bits that lay among them, and their count.
func (s *scan) readNew(t *table, b *block, nonzero *uint64, zeros uint64) (corrections uint64, count uint) {
	var places [256]uint8
	total := listBits(&places, zeros)
	pos := s.pos
	passed := uint(0) // how many of the zeros lie at or before k
	for k := s.first - 1; k < s.last; {
		window := s.peek(pos)
		sym := t.next(window, &s.reader)
		value, _ := sym.read(window)
		pos += sym.length()
		passed += uint(sym.advance())
		if passed > total {
			if sym.advance() == endOfBlock {
				s.emptyBlocks = int(value)
			}
			break
		}
		k = uint(places[uint8(passed-1)])
		due := k + 1 - s.first - passed // a correction for each coefficient so far that is not among the zeros
		corrections |= s.peekAll(pos) >> (count % 64)
		corrections &^= ^uint64(0) >> (due % 64)
		pos += due - count
		count = due
		if value != 0 {
			b[naturalOrder[uint8(k)]%kernel.BlockSize] = value << (s.shift % 16)
			*nonzero |= 1 << (k % 64)
		}
	}
	s.pos = pos
	return corrections, count
}

// listBits writes the places of a set's bits in rising order, a byte of the set at a time, and returns their number.
func listBits(places *[256]uint8, set uint64) uint {
	const eachByte = 0x0101010101010101
	n := uint(0)
	for base := uint64(0); base < 64*eachByte; base += 8 * eachByte {
		list := &bitsOfByte[uint8(set)]
		binary.LittleEndian.PutUint64(places[n%64:], list.places+base)
		n += list.count
		set >>= 8
	}
	return n
}

// bitsOfByte lists the places of each byte's bits, one in each byte of a word.
var bitsOfByte = func() (lists [256]struct {
	places uint64
	count  uint
}) {
	for set := range lists {
		list := &lists[set]
		for rest := uint(set); rest != 0; rest &= rest - 1 {
			list.places |= uint64(bits.TrailingZeros(rest)) << (8 * list.count)
			list.count++
		}
	}
	return lists
}()
