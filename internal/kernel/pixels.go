package kernel

// The kernels on pixels give the same bytes on every set. A destination must not overlap a source.

// WeightBits is the number of fractional bits in the weights of [Set.Blend], as in Pillow.
const WeightBits = 22

// Blend sets dst[i] to the sum over k of weights[k] × src[k·step + i], rounded, and capped at 255.
// There is at least one weight, none is negative, and they add up to less than 2.
func (s Set) Blend(dst, src []byte, step int, weights []int32) {
	if len(dst) == 0 {
		return
	}
	_, _ = weights[0], src[(len(weights)-1)*step+len(dst)-1]
	if s > Portable && len(dst) >= 32 {
		blend32(&dst[0], &src[0], len(dst), step, weights)
		return
	}
	for i := range dst {
		sum, from := int32(1)<<(WeightBits-1), i
		for _, w := range weights {
			sum += w * int32(src[from])
			from += step
		}
		dst[i] = byte(min(sum>>WeightBits, 255))
	}
}

// TransposeBytes is [Set.Transpose] for bytes.
func (s Set) TransposeBytes(dst, src []byte, rows, cols, dstStep, srcStep int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(cols-1)*dstStep+rows-1], src[(rows-1)*srcStep+cols-1]
	const side = 16
	if s > Portable && min(rows, cols) >= side {
		for r := 0; r < rows; r += side {
			r := min(r, rows-side)
			transposeBytes16(&dst[r], &src[r*srcStep], cols, dstStep, srcStep)
		}
		return
	}
	for r := range rows {
		to := r
		for _, x := range src[r*srcStep:][:cols] {
			dst[to] = x
			to += dstStep
		}
	}
}
