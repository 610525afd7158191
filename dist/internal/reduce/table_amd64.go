//go:build !purego

package reduce

import "github.com/gaggle-ml/gaggle/tensor"

var (
	vectorAnd = routines{andAVX2, andAVX512}
	vectorOr  = routines{orAVX2, orAVX512}
	vectorXor = routines{xorAVX2, xorAVX512}
)

// combiners holds the assembly by element type and Op. It lacks what AVX2 has no instruction for: the product of
// 8-bit and 64-bit integers, and the minimum and maximum of 64-bit ones.
var combiners = [len(table{})][numOps]routines{
	tensor.Bool: {
		Sum:     vectorOr,
		Max:     vectorOr,
		Or:      vectorOr,
		Product: vectorAnd,
		Min:     vectorAnd,
		And:     vectorAnd,
		Xor:     vectorXor,
	},
	tensor.I8: {
		Sum: {sum8AVX2, sum8AVX512},
		Min: {minI8AVX2, minI8AVX512},
		Max: {maxI8AVX2, maxI8AVX512},
	},
	tensor.I16: {
		Sum:     {sum16AVX2, sum16AVX512},
		Product: {product16AVX2, product16AVX512},
		Min:     {minI16AVX2, minI16AVX512},
		Max:     {maxI16AVX2, maxI16AVX512},
	},
	tensor.I32: {
		Sum:     {sum32AVX2, sum32AVX512},
		Product: {product32AVX2, product32AVX512},
		Min:     {minI32AVX2, minI32AVX512},
		Max:     {maxI32AVX2, maxI32AVX512},
	},
	tensor.I64: {
		Sum: {sum64AVX2, sum64AVX512},
	},
	tensor.U8: {
		Sum: {sum8AVX2, sum8AVX512},
		Min: {minU8AVX2, minU8AVX512},
		Max: {maxU8AVX2, maxU8AVX512},
	},
	tensor.U16: {
		Sum:     {sum16AVX2, sum16AVX512},
		Product: {product16AVX2, product16AVX512},
		Min:     {minU16AVX2, minU16AVX512},
		Max:     {maxU16AVX2, maxU16AVX512},
	},
	tensor.U32: {
		Sum:     {sum32AVX2, sum32AVX512},
		Product: {product32AVX2, product32AVX512},
		Min:     {minU32AVX2, minU32AVX512},
		Max:     {maxU32AVX2, maxU32AVX512},
	},
	tensor.U64: {
		Sum: {sum64AVX2, sum64AVX512},
	},
	tensor.F16: {
		Sum:     {sumF16AVX2, sumF16AVX512},
		Product: {productF16AVX2, productF16AVX512},
		Min:     {minF16AVX2, minF16AVX512},
		Max:     {maxF16AVX2, maxF16AVX512},
	},
	tensor.BF16: {
		Sum:     {sumBF16AVX2, sumBF16AVX512},
		Product: {productBF16AVX2, productBF16AVX512},
		Min:     {minBF16AVX2, minBF16AVX512},
		Max:     {maxBF16AVX2, maxBF16AVX512},
	},
	tensor.F32: {
		Sum:     {sumF32AVX2, sumF32AVX512},
		Product: {productF32AVX2, productF32AVX512},
		Min:     {minF32AVX2, minF32AVX512},
		Max:     {maxF32AVX2, maxF32AVX512},
	},
	tensor.F64: {
		Sum:     {sumF64AVX2, sumF64AVX512},
		Product: {productF64AVX2, productF64AVX512},
		Min:     {minF64AVX2, minF64AVX512},
		Max:     {maxF64AVX2, maxF64AVX512},
	},
}

// dividers holds the assembly of the division that ends an average, by element type, for AVX2 and for AVX-512.
var dividers = [len(table{})][2]vectorDivide{
	tensor.F16:  {divideF16AVX2, divideF16AVX512},
	tensor.BF16: {divideBF16AVX2, divideBF16AVX512},
	tensor.F32:  {divideF32AVX2, divideF32AVX512},
	tensor.F64:  {divideF64AVX2, divideF64AVX512},
}
