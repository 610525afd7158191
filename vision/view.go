package vision

import (
	"image"
	"math"
)

// A view says which pixels of a picture make an input. It follows from the picture's size, so it is known before they
// are decoded.
type view struct {
	horizontal, vertical axis
	flip                 bool
}

// A viewer chooses the view of an upright picture of the given size.
type viewer func(width, height int) (view, error)

// newView returns the view of two axes, with p's filter.
func (p Preprocess) newView(horizontal, vertical axis, flip bool) view {
	horizontal.method = method{bicubic: p.Bicubic, shortWeights: p.Transformers}
	vertical.method = horizontal.method
	return view{horizontal, vertical, flip}
}

// centreView is torchvision's Resize and CenterCrop, for a picture of the given size.
func (p Preprocess) centreView(width, height int) view {
	side := max(p.Resize, p.Crop)
	outWidth, outHeight := side, side
	if !p.Squash {
		shortSide := min(width, height)
		outWidth = side * width / shortSide
		outHeight = side * height / shortSide
	}
	return p.newView(p.centreCrop(width, outWidth), p.centreCrop(height, outHeight), false)
}

// centreCrop describes an axis that is scaled from inSize to outSize, and then cut to the middle Crop pixels.
func (p Preprocess) centreCrop(inSize, outSize int) axis {
	margin := (outSize - p.Crop) / 2
	if !p.Transformers {
		margin = int(math.RoundToEven(float64(outSize-p.Crop) / 2)) // as Python's round does
	}
	return axis{inSize: inSize, outSize: outSize, cropStart: margin, cropSize: p.Crop}
}

// boxView scales a box to Crop × Crop.
func (p Preprocess) boxView(box image.Rectangle, flip bool) view {
	horizontal, vertical := boxAxes(box, p.Crop, p.Crop)
	return p.newView(horizontal, vertical, flip)
}

// randomView draws a box and a flip, for a picture of the given size.
func (p Preprocess) randomView(width, height int, a Augmentation, seed uint64) (view, error) {
	r := newRNG(seed)
	heads := r.intN(2) == 1 // drawn even with NoFlip, so that the box does not depend on that
	box, err := a.Crop.box(width, height, r)
	return p.boxView(box, heads && !a.NoFlip), err
}

// keeps reports whether the view is all of an image, as it is.
func (v view) keeps(m *Image) bool {
	keepsAll := func(a axis, size int) bool { return a.inSize == size && a.outSize == size && a.cropSize == size }
	return keepsAll(v.horizontal, m.Width) && keepsAll(v.vertical, m.Height) && !v.flip
}

// reach returns the box of the picture's pixels that the view reads.
func (v view) reach() image.Rectangle {
	left, right := v.horizontal.reach()
	top, bottom := v.vertical.reach()
	return image.Rect(left, top, right, bottom)
}

// halvings returns how often the picture's sides can be halved before it is resized.
func (v view) halvings() int {
	const (
		most   = 3
		margin = 4 // times the pixels needed; with only 2, a detailed photograph's input is off by up to two levels
	)
	shrink := min(v.horizontal.inSize/v.horizontal.outSize, v.vertical.inSize/v.vertical.outSize)
	n := 0
	for n < most && shrink>>(n+1) >= margin {
		n++
	}
	return n
}
