package jpeg

import (
	"bytes"
	"math/bits"
)

// The classes of Huffman table.
const (
	classDC = 0
	classAC = 1
)

const (
	maxCodeBits = 16
	maxSymbols  = 256
	lookupBits  = 11

	endOfBlock = 128 // the advance of a symbol that ends a block: it leads past the last coefficient
	longCode   = 0   // the length in the lookup table for a code that it cannot hold
)

// A symbol is a Huffman code with the extra bits that follow it and give a value.
type symbol struct {
	offset  int16 // added to all of the symbol's bits, code included, it gives the value
	length  uint8 // of the code and the extra bits together
	advance uint8 // in zigzag order, from the last coefficient to this one
}

// read takes the symbol from the start of a window of bits, and returns its value and the window's other bits.
// One rotation does both, since a window's low 16 bits are zeros.
func (s symbol) read(window uint64) (value int16, rest uint64) {
	rest = bits.RotateLeft64(window, int(s.length))
	return int16(rest) + s.offset, rest
}

// A table decodes one Huffman code.
type table struct {
	lookup [1 << lookupBits]symbol // by the next bits, which must hold the code and the value's sign

	// For each length of code: the code after the last, and what to add to a code to find its byte in spec.
	limit, index [maxCodeBits + 1]int32

	spec        []byte // the number of codes of each length, and then a byte for each code
	class       int
	progressive bool
}

// build fills the table, unless it was last built from the same: most files have the standard tables.
func (t *table) build(spec []byte, class int, progressive bool) error {
	if class == t.class && progressive == t.progressive && bytes.Equal(spec, t.spec) {
		return nil
	}
	t.spec, t.class, t.progressive = t.spec[:0], class, progressive
	clear(t.lookup[:])
	code, at := 0, maxCodeBits
	for length := 1; length <= maxCodeBits; length++ {
		t.index[length] = int32(at - code)
		for range spec[length-1] {
			if code >= 1<<length || class == classDC && spec[at] > 15 {
				return errHuffman
			}
			if length < lookupBits {
				t.enter(spec[at], 2*code, length)
				t.enter(spec[at], 2*code+1, length)
			}
			code++
			at++
		}
		t.limit[length] = int32(code)
		code *= 2
	}
	t.spec = append(t.spec, spec...)
	return nil
}

// enter fills the entries that begin with prefix, which is a code of some length and one more bit.
func (t *table) enter(meaning byte, prefix, length int) {
	s, free := t.symbol(meaning, prefix, length), lookupBits-length-1
	entries := t.lookup[prefix<<free : (prefix+1)<<free]
	for i := range entries {
		entries[i] = s
	}
}

// symbol interprets a code's byte, which holds a run of zeros and the number of extra bits. Prefix is as for enter.
func (t *table) symbol(meaning byte, prefix, length int) symbol {
	run, size := nibbles(meaning)
	advance, offset := run+1, 0
	switch {
	case size > 0 && prefix&1 == 0: // a negative value
		offset = 1 - 1<<size
	case size == 0 && run < 15 && t.class == classAC:
		advance = endOfBlock
		if t.progressive { // the value is a number of blocks that end
			size, offset = run, 1<<run
		}
	}
	return symbol{offset: int16(offset - prefix>>1<<size), length: uint8(length + size), advance: uint8(advance)}
}

// search finds a symbol that is not in the lookup table. As in libjpeg, an invalid code reads as a zero byte.
func (t *table) search(window uint64, r *reader) symbol {
	for length := lookupBits; length <= maxCodeBits; length++ {
		prefix := int32(window >> (63 - length))
		if prefix>>1 < t.limit[length] {
			return t.symbol(t.spec[prefix>>1+t.index[length]], int(prefix), length)
		}
	}
	r.err = errCode
	return t.symbol(0, int(window>>(63-maxCodeBits)), maxCodeBits)
}
