package tensor

import "math"

// A Float16 holds the bits of an IEEE 754 half-precision number.
type Float16 uint16

// A BFloat16 holds the upper 16 bits of a float32.
type BFloat16 uint16

// A float32 has a sign bit, 8 bits of exponent with a bias of 127, and 23 bits of mantissa.
const (
	float32Sign = 1 << 31
	float32Inf  = 0xff << 23 // any greater magnitude is a NaN
)

// A Float16 has a sign bit, 5 bits of exponent with a bias of 15, and 10 bits of mantissa.
const (
	float16Sign      = 0x8000
	float16Inf       = 0x7c00
	float16QuietNaN  = 0x7e00
	float16MinNormal = 0x0400
	float16Mantissa  = 0x03ff

	// These are values, not bits.
	float16Overflow       = 0x1p16 // the first power of two that is out of range
	float16SmallestNormal = 0x1p-14
	float16SubnormalStep  = 0x1p-24 // a subnormal is its mantissa times this
)

// The differences between a float32 and a Float16.
const (
	extraMantissaBits = 23 - 10
	extraBias         = (127 - 15) << 23 // in the place of a float32's exponent
)

// bfloat16Quiet is the highest bit of a BFloat16's mantissa, which marks a NaN as quiet.
const bfloat16Quiet = 0x40

// ToFloat16 rounds f to the nearest Float16, ties to even.
func ToFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign := Float16((bits & float32Sign) >> 16)
	abs := bits &^ float32Sign
	switch {
	case abs > float32Inf: // a NaN keeps the top of its payload
		return sign | float16QuietNaN | Float16((abs>>extraMantissaBits)&float16Mantissa)
	case abs >= math.Float32bits(float16Overflow):
		return sign | float16Inf
	case abs < math.Float32bits(float16SmallestNormal):
		steps := float64(math.Float32frombits(abs)) * (1 / float16SubnormalStep)
		return sign | Float16(math.RoundToEven(steps))
	}
	// Rounding up may carry into the exponent, which is right even when that gives infinity.
	return sign | Float16(roundedShift(abs-extraBias, extraMantissaBits))
}

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign := uint32(h&float16Sign) << 16
	abs := uint32(h &^ float16Sign)
	switch {
	case abs >= float16Inf: // or a NaN
		return math.Float32frombits(sign | float32Inf | abs<<extraMantissaBits)
	case abs < float16MinNormal:
		return math.Float32frombits(sign | math.Float32bits(float32(abs)*float16SubnormalStep))
	}
	return math.Float32frombits(sign | (abs<<extraMantissaBits + extraBias))
}

// ToBFloat16 rounds f to the nearest BFloat16, ties to even.
func ToBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&^float32Sign > float32Inf {
		return BFloat16(bits>>16) | bfloat16Quiet // rounding could turn a NaN into an infinity
	}
	return BFloat16(roundedShift(bits, 16))
}

// Float32 returns b exactly.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// roundedShift divides x by 2ⁿ and rounds to the nearest integer, ties to even. Adding just under a half rounds ties
// down, and adding the quotient's lowest bit as well rounds them up when the quotient is odd.
func roundedShift(x uint32, n uint) uint32 {
	return (x + (1<<(n-1) - 1) + (x>>n)&1) >> n
}
