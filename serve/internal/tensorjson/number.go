package tensorjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

var (
	tens   = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}
	tenths = func() (powers [38]float64) { // all are normal as float32s
		for i := range powers {
			powers[i] = math.Pow10(-i)
		}
		return powers
	}()
)

// digits appends the digits from text[at] on to a number, which may overflow, and returns where they end.
func digits(text []byte, at int, n uint64) (uint64, int) {
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:]) ^ 0x3030303030303030
		count := bits.TrailingZeros64((word+0x7676767676767676|word)&0x8080808080808080) / 8
		// The digits move to the top, and then pairs, fours and all eight are combined.
		word <<= 64 - 8*uint(count)
		word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		if n = n*tens[count] + word*(10000<<32+1)>>32; count < 8 {
			return n, at + count
		}
	}
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		n = 10*n + uint64(text[at]-'0')
	}
	return n, at
}

// number returns the float32 nearest to the JSON number at text[start], and where that ends: at start, if there is none.
func number(text []byte, start int) (float32, int) {
	at, sign := start, uint64(0)
	if at < len(text) && text[at] == '-' {
		at, sign = at+1, 1<<63
	}
	first, mantissa, places := at, uint64(0), 0
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		mantissa = 10*mantissa + uint64(text[at]-'0')
	}
	count := at - first
	if count == 0 || count > 1 && text[first] == '0' {
		return 0, start
	}
	if mantissa == 0 && count == 1 {
		count = 0
	}
	if at < len(text) && text[at] == '.' {
		point := at + 1
		if mantissa, at = digits(text, point, mantissa); at == point {
			return 0, start
		}
		places = at - point
	}
	exact := count+places <= 19
	if at < len(text) && text[at]|0x20 == 'e' {
		from, negative := at+1, false
		if from < len(text) && (text[from] == '-' || text[from] == '+') {
			from, negative = from+1, text[from] == '-'
		}
		var exponent uint64
		if exponent, at = digits(text, from, 0); at == from {
			return 0, start
		}
		if exact = exact && at-from < 4; negative {
			places += int(exponent)
		} else {
			places -= int(exponent)
		}
	}
	if exact && uint(places) < uint(len(tenths)) {
		// This is within a few units of float64's last place, so it rounds as the true value does unless it is all but a tie.
		x := math.Float64bits(float64(mantissa) * tenths[places])
		if (x+8)&(1<<29-1)-1<<28 > 16 {
			return float32(math.Float64frombits(x | sign)), at
		}
	}
	x, _ := strconv.ParseFloat(string(text[start:at]), 32) // one that is too large comes back infinite
	return float32(x), at
}
