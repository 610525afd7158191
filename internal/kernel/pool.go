package kernel

import "math"

// A Pool describes windows over an image whose channels lie side by side.
// Offsets count elements, are not negative, and ascend.
type Pool struct {
	Corners  []int32 // where each window begins
	Taps     []int32 // where each pixel of a window lies, from its corner
	Channels int
	Overlap  bool // whether windows share pixels, with each other or with those of another Pool
}

// poolSet checks the slices' lengths, and returns the widest set whose vectors divide the channels.
func (s Set) poolSet(pooled []float32, winners []int32, image []float32, p *Pool) Set {
	n := len(p.Corners) * p.Channels
	if n == 0 {
		return Portable
	}
	_, _ = pooled[n-1], winners[n-1]
	_ = image[int(p.Corners[len(p.Corners)-1])+int(p.Taps[len(p.Taps)-1])+p.Channels-1]
	return s.dividing(p.Channels)
}

// MaxPool sets pooled to the greatest value of each channel in each window, or to NaN if there is one.
// It sets winners to the first tap that holds the greatest value before any NaN.
func (s Set) MaxPool(pooled []float32, winners []int32, image []float32, p *Pool) {
	if s = s.poolSet(pooled, winners, image, p); s >= AVX2 {
		s.maxPool(&pooled[0], &winners[0], &image[0], p)
		return
	}
	for w, corner := range p.Corners {
		for c := range p.Channels {
			best, where := float32(math.Inf(-1)), p.Taps[0]
			for _, tap := range p.Taps {
				if v := image[int(corner+tap)+c]; v > best {
					best, where = v, tap
				} else if v != v {
					best = v
				}
			}
			pooled[w*p.Channels+c], winners[w*p.Channels+c] = best, where
		}
	}
}

// MaxPoolGrad writes each gradient in pooled to its winner's place in image, and zero to the rest of the window.
// If the windows overlap, it adds the gradients to image instead.
func (s Set) MaxPoolGrad(image []float32, winners []int32, pooled []float32, p *Pool) {
	if s = s.poolSet(pooled, winners, image, p); s >= AVX2 {
		s.maxPoolGrad(&pooled[0], &winners[0], &image[0], p)
		return
	}
	for w, corner := range p.Corners {
		for _, tap := range p.Taps {
			if !p.Overlap {
				clear(image[corner+tap:][:p.Channels])
			}
		}
		for c := range p.Channels {
			image[int(corner+winners[w*p.Channels+c])+c] += pooled[w*p.Channels+c]
		}
	}
}
