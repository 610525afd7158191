package kernel

// The kernels on pixels give the same bytes on every set. A destination must not overlap a source.

// WeightBits is the number of fractional bits in the weights of [Set.Blend], as in Pillow.
const WeightBits = 22

// A Window is a range of lines that [Set.Blend] makes into one.
type Window struct {
	Start, Size int // Size is at least 1
	Offset      int // of the first line's weight, which those of the others follow
}

// Blend resizes an image along its height. For each window, it writes a line to dst: the weighted sum of the window's
// lines of src, rounded, and clamped to bytes. All lines have n bytes.
// The magnitudes of a window's weights add up to less than 2.
func (s Set) Blend(dst, src []byte, n int, windows []Window, weights []int32) {
	if n == 0 || len(windows) == 0 {
		return
	}
	_ = dst[len(windows)*n-1]
	if s = s.filledBy(n); s > Portable {
		for _, w := range windows { // the assembly checks no bounds
			_, _ = src[w.Start*n:][w.Size*n-1], weights[w.Offset:][w.Size-1]
		}
		s.blend(&dst[0], &src[0], n, windows, &weights[0])
		return
	}
	for y, w := range windows {
		blendLine(dst[y*n:][:n], src[w.Start*n:], weights[w.Offset:][:w.Size])
	}
}

func blendLine(dst, src []byte, weights []int32) {
	for i := range dst {
		sum := int32(1) << (WeightBits - 1) // one half, to round to nearest
		from := i
		for _, w := range weights {
			sum += w * int32(src[from])
			from += len(dst)
		}
		dst[i] = byte(min(max(sum>>WeightBits, 0), 255))
	}
}

// TransposeBytes is [Set.Transpose] for bytes.
func (s Set) TransposeBytes(dst, src []byte, rows, cols, dstStep, srcStep int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(cols-1)*dstStep+rows-1], src[(rows-1)*srcStep+cols-1]
	const side = 16
	if s >= AVX2 && min(rows, cols) >= side {
		for r := 0; r < rows; r += side {
			r := min(r, rows-side) // the last block may overlap the one before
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

// Upsample is JPEG's triangle filter, which doubles the width and height of a chroma plane. It writes one output line
// of 2·len(near) samples, where near is the closest input line and far the next closest.
//
// Each output is a 9:3:3:1 mix of the four closest inputs, in sixteenths. Before that is rounded down, a bias below 16
// is added: even at even places, and odd at odd ones. Decoders differ only in these biases.
func (s Set) Upsample(dst, near, far []byte, even, odd uint16) {
	n := len(near)
	dst, far = dst[:2*n:len(dst)], far[:n:len(far)]
	step := 1
	if s = s.filledBy(2 * (n - 2)); s > Portable {
		s.upsample(&dst[2], &near[1], &far[1], n-2, even, odd)
		step = n - 1 // only the ends are left
	}
	column := func(i int) uint16 { return 3*uint16(near[i]) + uint16(far[i]) }
	for i := 0; i < n; i += step {
		centre := 3 * column(i)
		dst[2*i] = byte((centre + column(max(i-1, 0)) + even) >> 4)
		dst[2*i+1] = byte((centre + column(min(i+1, n-1)) + odd) >> 4)
	}
}

// UpsampleHeight is the triangle filter for a plane whose height alone is doubled. Each output is a 3:1 mix of near and
// far, in quarters, to which a bias below 4 is added before it is rounded down.
func (s Set) UpsampleHeight(dst, near, far []byte, bias uint16) {
	n := len(near)
	dst, far = dst[:n:len(dst)], far[:n:len(far)]
	if s = s.filledBy(n); s > Portable {
		s.upsampleHeight(&dst[0], &near[0], &far[0], n, bias)
		return
	}
	for i := range near {
		dst[i] = byte((3*uint16(near[i]) + uint16(far[i]) + bias) >> 2)
	}
}

// RGB converts len(y) pixels from JPEG's YCbCr to three bytes each, with libjpeg's rounding.
func (s Set) RGB(dst, y, cb, cr []byte) {
	n := len(y)
	dst, cb, cr = dst[:3*n:len(dst)], cb[:n:len(cb)], cr[:n:len(cr)]
	if s = s.filledBy(n); s > Portable {
		s.rgb(&dst[0], &y[0], &cb[0], &cr[0], n)
		return
	}

	// The coefficients are JFIF's, with 16 fractional bits.
	clamp := func(x int32) byte { return byte(min(max(x>>16, 0), 255)) }
	for i := range y {
		luma := int32(y[i])<<16 + 1<<15 // and one half, to round to nearest
		blue, red := int32(cb[i])-128, int32(cr[i])-128
		pixel := dst[3*i:][:3]
		pixel[0] = clamp(luma + 91881*red)
		pixel[1] = clamp(luma - 22554*blue - 46802*red)
		pixel[2] = clamp(luma + 116130*blue)
	}
}
