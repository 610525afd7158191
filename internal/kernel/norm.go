package kernel

import "math"

// The kernels of batch norm work on arrays of [pixel][channel]. The first argument that has a value for each channel
// gives the number of channels, and the first that has one for each pixel gives the length of all such.
// dst may be the same slice as a source.

// Affine sets dst to x × scale + shift + addend, and then applies ReLU if relu is set.
// scale and shift have a value for each channel. A nil addend means zeros.
func (s Set) Affine(dst, x, addend, scale, shift []float32, relu bool) {
	channels := len(scale)
	floor := float32(math.Inf(-1))
	if relu {
		floor = 0
	}

	s = s.widestDividing(channels)
	if s != Portable && len(dst) > 0 {
		o := operands{sizes: [maxSizes]int{len(dst) / channels, channels}, scalars: [maxScalars]float32{floor}}
		o.setArrays(0, channels, scale, shift)
		o.setArrays(2, len(dst), dst, x)
		r := affine
		if addend != nil {
			o.setArrays(4, len(dst), addend)
			r = affineAdd
		}
		s.run(r, &o)
		return
	}

	for at := 0; at < len(dst); at += channels {
		// Slices of one length spare the inner loop its bounds checks.
		dst, x, shift := dst[at:][:channels], x[at:][:channels], shift[:channels]
		for c, scale := range scale {
			v := x[c]*scale + shift[c]
			if addend != nil {
				v += addend[at+c]
			}
			dst[c] = max(v, floor)
		}
	}
}

// Moments sums, for each channel of x, the difference between each pixel and the first, and the square of that.
// A variance computed from these suffers little from cancellation, even if the mean is far from zero.
func (s Set) Moments(sums, squares, x []float32) {
	channels := len(sums)
	clear(sums)
	clear(squares[:channels])

	s = s.widestDividing(channels)
	if s >= AVX2 && len(x) > 0 {
		o := operands{sizes: [maxSizes]int{len(x) / channels, channels}}
		o.setArrays(0, channels, sums, squares, x) // x as its first pixel
		o.setArrays(3, len(x), x)
		s.run(moments, &o)
		return
	}

	for at := 0; at < len(x); at += channels {
		for c, v := range x[at:][:channels] {
			d := v - x[c]
			sums[c] += d
			squares[c] += d * d
		}
	}
}

// NormGradSums is the first half of batch norm's backward pass. It takes grad back through a ReLU whose input was
// mask × scale + shift: it sets dst to grad where that is positive or NaN, and to zero elsewhere.
// For each channel, it then adds dst to sums, and dst × (x − mean) to products.
//
// sums, products, scale, shift and mean have a value for each channel.
func (s Set) NormGradSums(dst, sums, products, grad, x, mask, scale, shift, mean []float32) {
	channels := len(sums)

	s = s.widestDividing(channels)
	if s >= AVX2 && len(dst) > 0 {
		o := operands{sizes: [maxSizes]int{len(dst) / channels, channels}}
		o.setArrays(0, channels, sums, products, scale, shift, mean)
		o.setArrays(5, len(dst), dst, grad, x, mask)
		s.run(normGradSums, &o)
		return
	}

	for at := 0; at < len(dst); at += channels {
		for c, g := range grad[at:][:channels] {
			if mask[at+c]*scale[c]+shift[c] <= 0 {
				g = 0
			}
			sums[c] += g
			products[c] += g * (x[at+c] - mean[c])
			dst[at+c] = g
		}
	}
}

// NormGrad is the second half of batch norm's backward pass, which gives the gradient of its input.
// It sets dst to (x − mean) × slope + shift + grad × scale, where the last four have a value for each channel.
func (s Set) NormGrad(dst, grad, x, mean, slope, shift, scale []float32) {
	channels := len(mean)

	s = s.widestDividing(channels)
	if s >= AVX2 && len(dst) > 0 {
		o := operands{sizes: [maxSizes]int{len(dst) / channels, channels}}
		o.setArrays(0, channels, mean, slope, shift, scale)
		o.setArrays(4, len(dst), dst, grad, x)
		s.run(normGrad, &o)
		return
	}

	for at := 0; at < len(dst); at += channels {
		for c, g := range grad[at:][:channels] {
			dst[at+c] = (x[at+c]-mean[c])*slope[c] + shift[c] + g*scale[c]
		}
	}
}
