package kernel

import "math"

// A Pool describes windows over an image of [pixel][channel].
// Offsets count elements, are not negative, and ascend.
type Pool struct {
	Corners  []int32 // where each window begins
	Taps     []int32 // where each pixel of a window lies, from its corner
	Channels int
	Overlap  bool // whether windows share pixels, with each other or with those of another Pool
}

// poolSet checks the slices' lengths, and returns the widest set whose vectors divide the channels.
func (s Set) poolSet(pooled []float32, argmax []int32, image []float32, p *Pool) Set {
	n := len(p.Corners) * p.Channels
	if n == 0 {
		return Portable
	}
	_, _ = pooled[n-1], argmax[n-1]
	lastCorner, lastTap := p.Corners[len(p.Corners)-1], p.Taps[len(p.Taps)-1]
	_ = image[int(lastCorner)+int(lastTap)+p.Channels-1]
	return s.widestDividing(p.Channels)
}

// MaxPool sets pooled to the greatest value of each channel in each window, or to NaN if there is one.
// It sets argmax to the offset, one of Taps, of the first pixel that holds the greatest value before any NaN.
func (s Set) MaxPool(pooled []float32, argmax []int32, image []float32, p *Pool) {
	s = s.poolSet(pooled, argmax, image, p)
	if s >= AVX2 {
		s.maxPool(&pooled[0], &argmax[0], &image[0], p)
		return
	}
	for w, corner := range p.Corners {
		for c := range p.Channels {
			best, where := float32(math.Inf(-1)), p.Taps[0]
			for _, tap := range p.Taps {
				v := image[int(corner+tap)+c]
				if v > best {
					best, where = v, tap
				} else if v != v { // NaN
					best = v
				}
			}
			pooled[w*p.Channels+c] = best
			argmax[w*p.Channels+c] = where
		}
	}
}

// MaxPoolGrad writes each gradient in pooled to its argmax in image, and zero to the rest of the window.
// If the windows overlap, it adds the gradients to image instead.
func (s Set) MaxPoolGrad(image []float32, argmax []int32, pooled []float32, p *Pool) {
	s = s.poolSet(pooled, argmax, image, p)
	if s >= AVX2 {
		s.maxPoolGrad(&pooled[0], &argmax[0], &image[0], p)
		return
	}
	for w, corner := range p.Corners {
		if !p.Overlap {
			for _, tap := range p.Taps {
				clear(image[corner+tap:][:p.Channels])
			}
		}
		for c := range p.Channels {
			i := w*p.Channels + c
			image[int(corner+argmax[i])+c] += pooled[i]
		}
	}
}
