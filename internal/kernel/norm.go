package kernel

import "math"

// The kernels of batch norm work on pixels whose channels lie side by side. Arrays with a value for each pixel
// are as long as the first of them, and those with a value for each channel likewise. dst may be a source.

// Affine sets dst to x × scale + shift + addend, and then applies ReLU if it rectifies. A nil addend means zeros.
func (s Set) Affine(dst, x, addend, scale, shift []float32, rectify bool) {
	channels, floor := len(scale), float32(math.Inf(-1))
	if rectify {
		floor = 0
	}
	if s = s.dividing(channels); s != Portable && len(dst) > 0 {
		o, r := operands{sizes: [5]int{len(dst) / channels, channels}, scalars: [10]float32{floor}}, affine
		o.with(0, channels, scale, shift)
		if o.with(2, len(dst), dst, x); addend != nil {
			o.with(4, len(dst), addend)
			r = affineAdd
		}
		s.run(r, &o)
		return
	}
	for at := 0; at < len(dst); at += channels {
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

// Moments sums, for each channel, the difference between each pixel and the first, and its square.
// Differences lose nothing to cancellation, even if the mean is far from zero.
func (s Set) Moments(sums, squares, x []float32) {
	channels := len(sums)
	clear(sums)
	clear(squares[:channels])
	if s = s.dividing(channels); s >= AVX2 && len(x) > 0 {
		o := operands{sizes: [5]int{len(x) / channels, channels}}
		o.with(0, channels, sums, squares, x)
		o.with(3, len(x), x)
		s.run(moments, &o)
		return
	}
	for at := 0; at < len(x); at += channels {
		for c, v := range x[at:][:channels] {
			d := v - x[c]
			sums[c], squares[c] = sums[c]+d, squares[c]+d*d
		}
	}
}

// NormGradSums sets dst to grad where key × scale + shift is positive or NaN, and to zero elsewhere.
// For each channel, it sums dst into sums, and dst × (x − mean) into products.
func (s Set) NormGradSums(dst, sums, products, grad, x, key, scale, shift, mean []float32) {
	channels := len(sums)
	clear(sums)
	clear(products[:channels])
	if s = s.dividing(channels); s >= AVX2 && len(dst) > 0 {
		o := operands{sizes: [5]int{len(dst) / channels, channels}}
		o.with(0, channels, sums, products, scale, shift, mean)
		o.with(5, len(dst), dst, grad, x, key)
		s.run(gate, &o)
		return
	}
	for at := 0; at < len(dst); at += channels {
		for c, g := range grad[at:][:channels] {
			if key[at+c]*scale[c]+shift[c] <= 0 {
				g = 0
			}
			sums[c], products[c] = sums[c]+g, products[c]+g*(x[at+c]-mean[c])
			dst[at+c] = g
		}
	}
}

// NormGrad sets dst to (x − mean) × slope + shift + grad × scale.
func (s Set) NormGrad(dst, grad, x, mean, slope, shift, scale []float32) {
	channels := len(mean)
	if s = s.dividing(channels); s >= AVX2 && len(dst) > 0 {
		o := operands{sizes: [5]int{len(dst) / channels, channels}}
		o.with(0, channels, mean, slope, shift, scale)
		o.with(4, len(dst), dst, grad, x)
		s.run(normGrad, &o)
		return
	}
	for at := 0; at < len(dst); at += channels {
		for c, g := range grad[at:][:channels] {
			dst[at+c] = (x[at+c]-mean[c])*slope[c] + shift[c] + g*scale[c]
		}
	}
}
