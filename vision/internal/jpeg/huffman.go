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
)

// A symbol is a Huffman code with the extra bits that follow it and give a value.
// Its length, advance and offset share a word, because the compiler loads a struct's fields more slowly.
type symbol uint32

// longCode stands in the lookup table for a code that it cannot hold.
const longCode symbol = 0

// newSymbol takes the offset that, added to all of the symbol's bits, code included, gives the value.
func newSymbol(length uint, advance uint8, offset int16) symbol {
	return symbol(length) | symbol(advance)<<8 | symbol(offset)<<16
}

// length counts the code and the extra bits together.
func (s symbol) length() uint { return uint(uint8(s)) }

// advance is the distance in zigzag order from the last coefficient to this one.
func (s symbol) advance() uint8 { return uint8(s >> 8) }

func (s symbol) offset() int16 { return int16(s >> 16) }

// read takes the symbol from the start of a window of bits, and returns its value and the window's other bits.
// One rotation does both, since a window's low 16 bits are zeros.
func (s symbol) read(window uint64) (value int16, rest uint64) {
	rest = bits.RotateLeft64(window, int(s))
	return int16(rest) + s.offset(), rest
}

// A pair is two symbols that one lookup finds. Its low half is a symbol that spans both and gives the second's value.
// Its high half has the first's advance and value.
type pair uint64

func newPair(both symbol, firstAdvance uint8, firstValue int16) pair {
	return pair(both) | pair(firstAdvance)<<32 | pair(firstValue)<<48
}

func (p pair) both() symbol        { return symbol(p) }
func (p pair) firstAdvance() uint8 { return uint8(p >> 32) }
func (p pair) firstValue() int16   { return int16(p >> 48) }

// A table decodes one Huffman code.
type table struct {
	lookup [1 << lookupBits]symbol // by the next bits, which must hold the code and the value's sign
	pairs  [1 << lookupBits]pair   // only for the AC coefficients of sequential scans
	spare  [1 << lookupBits]uint8  // at a symbol's first entry in lookup, how many bits of the index it leaves over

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
	if class == classAC && !progressive {
		t.pairUp()
	}
	t.spec = append(t.spec, spec...)
	return nil
}

// enter fills the entries that begin with prefix, which is a code of some length and one more bit.
func (t *table) enter(meaning byte, prefix, length int) {
	s, spare := t.symbol(meaning, prefix, length), lookupBits-length-1
	t.spare[prefix<<spare] = uint8(spare)
	entries := t.lookup[prefix<<spare : (prefix+1)<<spare]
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
	return newSymbol(uint(length+size), uint8(advance), int16(offset-prefix>>1<<size))
}

// pairUp fills the table of pairs.
func (t *table) pairUp() {
	for i := 0; i < len(t.pairs); {
		p, spare := t.pairAt(i)
		for end := i + 1<<spare; i < end; i++ {
			t.pairs[i] = p
		}
	}
}

// pairAt returns the pair whose entries begin at i, and how many of the index's low bits it does not depend on.
// A symbol that leaves too few bits to tell the next is paired with a zero before it.
func (t *table) pairAt(i int) (p pair, spare uint) {
	first := t.lookup[i]
	length := first.length()
	switch {
	case first == longCode:
		return newPair(longCode, endOfBlock, 0), 0
	case first.advance() == endOfBlock || length >= lookupBits:
		return newPair(first, 1, 0), uint(t.spare[i])
	}
	j := i << length % len(t.lookup)
	second, spare := t.lookup[j], uint(t.spare[j])
	if second == longCode || spare < length {
		return newPair(first, 1, 0), 0
	}
	firstBits := int16(i >> (lookupBits - length))
	offset := second.offset() - firstBits<<second.length()
	both := newSymbol(length+second.length(), first.advance()+second.advance(), offset)
	return newPair(both, first.advance(), firstBits+first.offset()), spare - length
}

// next returns the symbol at the start of a window.
func (t *table) next(window uint64, r *reader) symbol {
	if s := t.lookup[window>>(64-lookupBits)]; s != longCode {
		return s
	}
	return t.search(window, r)
}

// search finds a symbol that is not in the lookup table. An invalid code is noted, and ends the block.
func (t *table) search(window uint64, r *reader) symbol {
	for length := lookupBits; length <= maxCodeBits; length++ {
		prefix := int32(window >> (63 - length))
		if prefix>>1 < t.limit[length] {
			return t.symbol(t.spec[prefix>>1+t.index[length]], int(prefix), length)
		}
	}
	r.err = errCode
	return newSymbol(0, endOfBlock, 1)
}
