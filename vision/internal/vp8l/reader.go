package vp8l

const maxCodeLength = 15

// A reader takes bits from data, the lowest of each byte first. After a failure, what it returns means nothing.
type reader struct {
	data   []byte
	offset int // in bits
	failed bool
}

func (r *reader) require(ok bool) { r.failed = r.failed || !ok }

// bits reads a number of n bits.
func (r *reader) bits(n int) (value int) {
	if r.offset+n > 8*len(r.data) {
		r.failed = true
		return 0
	}
	for i := range n {
		value |= int(r.data[r.offset/8]>>(r.offset%8)&1) << i
		r.offset++
	}
	return value
}

// A prefixCode is a canonical Huffman code.
type prefixCode struct {
	counts  [maxCodeLength + 1]uint16 // of the words of each length
	symbols []uint16                  // in the order of their words
}

// newPrefixCode takes the length of each symbol's word, which is 0 if it has none.
func newPrefixCode(lengths []byte) (c prefixCode) {
	for length := byte(1); length <= maxCodeLength; length++ {
		for symbol, l := range lengths {
			if l == length {
				c.counts[length]++
				c.symbols = append(c.symbols, uint16(symbol))
			}
		}
	}
	return c
}

// symbol reads a word of a code. The word of a code's only symbol is empty.
func (r *reader) symbol(c *prefixCode) int {
	if len(c.symbols) == 1 {
		return int(c.symbols[0])
	}
	shorter, rank := 0, 0 // the words that are shorter, and this word's rank among those that are not
	for _, count := range c.counts[1:] {
		rank = 2*rank + r.bits(1)
		if rank < int(count) {
			return int(c.symbols[shorter+rank])
		}
		shorter += int(count)
		rank -= int(count)
	}
	r.failed = true
	return 0
}

// code reads a prefix code for an alphabet of so many symbols.
func (r *reader) code(alphabet int) prefixCode {
	if r.bits(1) == 0 {
		return newPrefixCode(r.codeLengths(alphabet))
	}
	// A simple code lists its one or two symbols.
	two := r.bits(1) == 1
	c := prefixCode{symbols: []uint16{uint16(r.bits(1 + 7*r.bits(1)))}}
	if two {
		c.symbols = append(c.symbols, uint16(r.bits(8)))
		c.counts[1] = 2
	}
	for _, symbol := range c.symbols {
		r.require(int(symbol) < alphabet)
	}
	if r.failed {
		return prefixCode{}
	}
	return c
}

// codeLengths reads the lengths of a code's words, which are themselves written in a code.
func (r *reader) codeLengths(alphabet int) []byte {
	order := [...]int{17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	var innerLengths [len(order)]byte
	for _, symbol := range order[:4+r.bits(4)] {
		innerLengths[symbol] = byte(r.bits(3))
	}
	inner := newPrefixCode(innerLengths[:])
	words := alphabet
	if r.bits(1) == 1 {
		words = 2 + r.bits(2+2*r.bits(3))
	}

	var lengths []byte
	previous := byte(8)
	for ; words > 0 && len(lengths) < alphabet && !r.failed; words-- {
		length, times := byte(0), 1
		switch symbol := r.symbol(&inner); symbol {
		case 16:
			length, times = previous, 3+r.bits(2)
		case 17:
			times = 3 + r.bits(3)
		case 18:
			times = 11 + r.bits(7)
		default:
			length = byte(symbol)
		}
		for range times {
			lengths = append(lengths, length)
		}
		if length != 0 {
			previous = length
		}
	}
	r.require(len(lengths) <= alphabet)
	return lengths[:min(len(lengths), alphabet)]
}
