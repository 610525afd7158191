package tensor

import "math"

// A Float16 holds the bits of an IEEE 754 half-precision number.
type Float16 uint16

// A BFloat16 holds the upper 16 bits of a float32.
type BFloat16 uint16

const (
	signBit = 1 << 31
	infBits = 0xff << 23
	rebias  = (127 - 15) << 23 // between the exponents of float32 and Float16
)

// ToFloat16 rounds f to the nearest Float16, ties to even.
func ToFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign, abs := Float16(bits&signBit>>16), bits&^signBit
	switch {
	case abs > infBits:
		return sign | 0x7e00 | Float16(abs>>13&0x3ff)
	case abs >= math.Float32bits(0x1p16):
		return sign | 0x7c00
	case abs < math.Float32bits(0x1p-14):
		return sign | Float16(math.RoundToEven(float64(math.Float32frombits(abs))*0x1p24))
	}
	return sign | Float16(roundedShift(abs-rebias, 13))
}

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign, abs := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case abs >= 0x7c00:
		return math.Float32frombits(sign | infBits | abs<<13)
	case abs < 0x400:
		return math.Float32frombits(sign | math.Float32bits(float32(abs)*0x1p-24))
	}
	return math.Float32frombits(sign | (abs<<13 + rebias))
}

// ToBFloat16 rounds f to the nearest BFloat16, ties to even.
func ToBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&^signBit > infBits {
		return BFloat16(bits>>16) | 0x40 // rounding could turn a NaN into an infinity
	}
	return BFloat16(roundedShift(bits, 16))
}

// Float32 returns b exactly.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// roundedShift divides x by 2ⁿ, ties to even.
func roundedShift(x uint32, n uint) uint32 { return (x + 1<<(n-1) - 1 + x>>n&1) >> n }
