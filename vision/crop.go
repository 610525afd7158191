package vision

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"math/bits"
	"math/rand/v2"
)

// A RandomResizedCrop draws boxes as torchvision's does. The zero value has torchvision's defaults.
type RandomResizedCrop struct {
	Scale [2]float64 // the least and the greatest share of the image's area; zero means 0.08 and 1
	Ratio [2]float64 // the least and the greatest width over height; zero means 3/4 and 4/3
}

// An Augmentation is torchvision's RandomResizedCrop and RandomHorizontalFlip. The zero value has their defaults.
type Augmentation struct {
	Crop   RandomResizedCrop
	NoFlip bool
}

// Box draws a box within an image of the given size, for [Preprocess.ApplyBox] or [Resize].
// Its randomness comes from seed alone.
func (c RandomResizedCrop) Box(width, height int, seed uint64) (image.Rectangle, error) {
	return c.box(width, height, newRNG(seed))
}

// box is Box with a generator that may have been used already.
func (c RandomResizedCrop) box(width, height int, r rng) (image.Rectangle, error) {
	if err := c.check(); err != nil {
		return image.Rectangle{}, err
	}
	if min(width, height) < 1 {
		return image.Rectangle{}, fmt.Errorf("random crop: an image of %d×%d is empty", width, height)
	}
	return c.draw(width, height, r), nil
}

// check checks the settings.
func (c RandomResizedCrop) check() error {
	ratioFromZero := c.Ratio[0] == 0 && c.Ratio[1] != 0 // which has no logarithm
	if !isValidRange(c.Scale) || !isValidRange(c.Ratio) || ratioFromZero {
		return fmt.Errorf("random crop: expected ascending, finite ranges and a positive ratio, "+
			"found scale %v and ratio %v", c.Scale, c.Ratio)
	}
	return nil
}

// isValidRange reports whether a range is in order, finite and not negative. The zero range is.
func isValidRange(r [2]float64) bool {
	return 0 <= r[0] && r[0] <= r[1] && r[1] < math.Inf(1)
}

// draw follows torchvision's RandomResizedCrop.get_params. It draws an area and an aspect ratio until they make a box
// that fits, and then a place for the box. A seed must always give the same box, so the order of draws is fixed.
func (c RandomResizedCrop) draw(width, height int, r rng) image.Rectangle {
	const maxAttempts = 10
	scales := cmp.Or(c.Scale, [2]float64{0.08, 1})
	ratios := cmp.Or(c.Ratio, [2]float64{3.0 / 4, 4.0 / 3})
	fullW, fullH := float64(width), float64(height)

	for range maxAttempts {
		area := fullW * fullH * r.uniform(scales[0], scales[1])
		logRatio := r.uniform(math.Log(ratios[0]), math.Log(ratios[1]))
		ratio := math.Exp(logRatio)
		w := math.RoundToEven(math.Sqrt(area * ratio)) // as Python's round does
		h := math.RoundToEven(math.Sqrt(area / ratio))
		if 0 < w && w <= fullW && 0 < h && h <= fullH {
			top := r.intN(height - int(h) + 1)
			left := r.intN(width - int(w) + 1)
			return image.Rect(left, top, left+int(w), top+int(h))
		}
	}
	return centralBox(width, height, ratios)
}

// centralBox returns the largest box at the centre of an image whose width over height is within a range.
func centralBox(width, height int, ratios [2]float64) image.Rectangle {
	fullW, fullH := float64(width), float64(height)
	w, h := width, height
	switch ratio := fullW / fullH; {
	case ratio < ratios[0]:
		h = max(1, int(math.RoundToEven(fullW/ratios[0])))
	case ratio > ratios[1]:
		w = max(1, int(math.RoundToEven(fullH*ratios[1])))
	}
	left := (width - w) / 2
	top := (height - h) / 2
	return image.Rect(left, top, left+w, top+h)
}

// An rng is a random number generator that stays on the stack, as a rand.Rand would not.
type rng struct{ pcg rand.PCG }

func newRNG(seed uint64) rng {
	const goldenRatio = 0x9e3779b97f4a7c15 // 2⁶⁴/φ, which spreads neighbouring seeds apart
	var r rng
	r.pcg.Seed(seed, seed*goldenRatio)
	return r
}

// uniform draws a number from low up to high.
func (r *rng) uniform(low, high float64) float64 {
	const precision = 53 // of a float64, in bits
	fraction := float64(r.pcg.Uint64()>>(64-precision)) / (1 << precision)
	// The conversion rounds the product. Without it, some machines would fuse the product with the sum.
	return low + float64((high-low)*fraction)
}

// intN draws an integer from 0 to n-1, as the high word of a product.
func (r *rng) intN(n int) int {
	high, _ := bits.Mul64(r.pcg.Uint64(), uint64(n))
	return int(high)
}
