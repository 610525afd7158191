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

// Box draws a box within an image of the given size, for [Preprocess.ApplyBox] or [Resize].
// Its randomness comes from seed alone.
func (c RandomResizedCrop) Box(width, height int, seed uint64) (image.Rectangle, error) {
	return c.box(width, height, newRandom(seed))
}

func (c RandomResizedCrop) box(width, height int, r random) (image.Rectangle, error) {
	valid := func(r [2]float64) bool { return r == [2]float64{} || 0 <= r[0] && r[0] <= r[1] && r[1] < math.Inf(1) }
	if !valid(c.Scale) || !valid(c.Ratio) || c.Ratio[0] == 0 && c.Ratio[1] != 0 {
		return image.Rectangle{}, fmt.Errorf("random crop: expected ascending, finite ranges and a positive ratio, found scale %v and ratio %v", c.Scale, c.Ratio)
	}
	if min(width, height) < 1 {
		return image.Rectangle{}, fmt.Errorf("random crop: an image of %d×%d is empty", width, height)
	}
	return c.draw(width, height, r), nil
}

func (c RandomResizedCrop) draw(width, height int, r random) image.Rectangle {
	scales, ratios := cmp.Or(c.Scale, [2]float64{0.08, 1}), cmp.Or(c.Ratio, [2]float64{3. / 4, 4. / 3})
	fullW, fullH := float64(width), float64(height)
	for range 10 {
		area := fullW * fullH * r.between(scales[0], scales[1])
		ratio := math.Exp(r.between(math.Log(ratios[0]), math.Log(ratios[1])))
		w, h := math.RoundToEven(math.Sqrt(area*ratio)), math.RoundToEven(math.Sqrt(area/ratio))
		if 0 < w && w <= fullW && 0 < h && h <= fullH {
			top, left := r.below(height-int(h)+1), r.below(width-int(w)+1)
			return image.Rect(left, top, left+int(w), top+int(h))
		}
	}
	w, h := width, height
	if ratio := fullW / fullH; ratio < ratios[0] {
		h = max(1, int(math.RoundToEven(fullW/ratios[0])))
	} else if ratio > ratios[1] {
		w = max(1, int(math.RoundToEven(fullH*ratios[1])))
	}
	return image.Rect(0, 0, w, h).Add(image.Pt((width-w)/2, (height-h)/2))
}

// An Augmentation is torchvision's RandomResizedCrop and RandomHorizontalFlip. The zero value has their defaults.
type Augmentation struct {
	Crop   RandomResizedCrop
	NoFlip bool
}

// A random is a generator that stays on the stack, as a rand.Rand would not.
type random struct{ rand.PCG }

func newRandom(seed uint64) (r random) {
	r.Seed(seed, seed*0x9e3779b97f4a7c15) // spreads neighbouring seeds apart
	return r
}

func (r *random) between(low, high float64) float64 {
	return low + float64((high-low)*(float64(r.Uint64()>>11)/(1<<53)))
}

func (r *random) below(n int) int {
	i, _ := bits.Mul64(r.Uint64(), uint64(n))
	return int(i)
}
