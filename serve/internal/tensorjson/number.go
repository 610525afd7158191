package tensorjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// powersOfTen[n] is 10ⁿ.
var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// negativePowersOfTen[n] is 10⁻ⁿ. It ends before the subnormal float32s, which round at another bit.
var negativePowersOfTen = func() (powers [38]float64) {
	for n := range powers {
		powers[n] = math.Pow10(-n)
	}
	return powers
}()

func isDigit(c byte) bool { return c-'0' <= 9 }

// parseDigits continues the decimal number n with the digits from text[pos] on. It returns the number, which wraps
// around if it overflows, and the position after the last digit.
//
// While eight bytes remain, it converts them all at once as the lanes of one word, a technique known as SWAR.
func parseDigits(text []byte, pos int, n uint64) (uint64, int) {
	for ; pos+8 <= len(text); pos += 8 {
		// Each digit's byte becomes its value. Any other byte becomes 10 or more, so that its top bit is set either
		// already or by adding 0x76. A carry can spoil only the bytes after the first that is no digit.
		word := binary.LittleEndian.Uint64(text[pos:]) ^ 0x3030303030303030
		nonDigits := ((word + 0x7676767676767676) | word) & 0x8080808080808080
		count := bits.TrailingZeros64(nonDigits) / 8

		// The shift drops what follows the digits, and gives them leading zeros. Each multiplication then joins
		// neighbouring lanes: into numbers of two digits, of four, and of eight.
		word <<= 64 - 8*uint(count)
		word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		word = word * (10000<<32 + 1) >> 32

		n = n*powersOfTen[count] + word
		if count < 8 {
			return n, pos + count
		}
	}
	for ; pos < len(text) && isDigit(text[pos]); pos++ {
		n = 10*n + uint64(text[pos]-'0')
	}
	return n, pos
}

// parseNumber returns the float32 nearest to the JSON number at text[start], and the position after that number.
// If there is no valid number, the position is start. A number that is too large for a float32 is infinite.
//
// It reads the number as mantissa × 10^-places. If the mantissa fits in a uint64 and the power is in the table, one
// multiplication of float64s gives the answer. Any other number goes to strconv, whose result is always the same.
func parseNumber(text []byte, start int) (float32, int) {
	pos := start
	var signBit uint64
	if pos < len(text) && text[pos] == '-' {
		pos++
		signBit = 1 << 63
	}

	// The integer part is usually one digit, for which parseDigits would be slower.
	first := pos
	var mantissa uint64
	for ; pos < len(text) && isDigit(text[pos]); pos++ {
		mantissa = 10*mantissa + uint64(text[pos]-'0')
	}
	integerDigits := pos - first
	if integerDigits == 0 || integerDigits > 1 && text[first] == '0' {
		return 0, start
	}
	if mantissa == 0 && integerDigits == 1 {
		integerDigits = 0 // a lone zero takes no room in the mantissa
	}

	places := 0
	if pos < len(text) && text[pos] == '.' {
		fraction := pos + 1
		mantissa, pos = parseDigits(text, fraction, mantissa)
		if pos == fraction {
			return 0, start
		}
		places = pos - fraction
	}
	fits := integerDigits+places <= 19 // nothing has overflowed

	if pos < len(text) && text[pos]|0x20 == 'e' { // in either case
		from := pos + 1
		negative := false
		if from < len(text) && (text[from] == '-' || text[from] == '+') {
			negative = text[from] == '-'
			from++
		}
		var exponent uint64
		exponent, pos = parseDigits(text, from, 0)
		if pos == from {
			return 0, start
		}
		fits = fits && pos-from < 4
		if negative {
			places += int(exponent)
		} else {
			places -= int(exponent)
		}
	}

	if fits && uint(places) < uint(len(negativePowersOfTen)) {
		// The product is within a few units in the last place of the true value. So both round to the same float32,
		// unless the product is almost halfway between two.
		product := math.Float64bits(float64(mantissa) * negativePowersOfTen[places])
		if !nearHalfway(product) {
			return float32(math.Float64frombits(product | signBit)), pos
		}
	}
	x, _ := strconv.ParseFloat(string(text[start:pos]), 32) // the only error left is one of range
	return float32(x), pos
}

// nearHalfway reports whether the float64 with these bits is within 8 units in the last place of a point that is
// halfway between two float32s.
func nearHalfway(float uint64) bool {
	const (
		dropped = 1<<29 - 1 // the bits of the fraction that a float32 lacks
		halfway = 1 << 28
		margin  = 8
	)
	return ((float+margin)&dropped)-halfway <= 2*margin // below halfway, the subtraction wraps around
}
