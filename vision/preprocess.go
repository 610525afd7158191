package vision

import (
	"fmt"
	"image"
	"math"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A Preprocess turns an image into a model's input. It is torchvision's Resize, CenterCrop, ToTensor and
// Normalize, after a conversion to grey or RGB. A model folder stores one.
type Preprocess struct {
	Resize int       `json:"resize"` // the short side is first scaled to this; 0 means Crop
	Crop   int       `json:"crop"`   // the side of the square that is then cut from the centre
	Mean   []float64 `json:"mean"`   // of each channel, on a scale of 0 to 1; its length is the number of channels
	Std    []float64 `json:"std"`
}

// maxSide bounds the side of a result.
const maxSide = 1 << 13

// ImageNet returns the preprocessing of torchvision's ImageNet classifiers.
func ImageNet() Preprocess {
	return Preprocess{Resize: 256, Crop: 224, Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225}}
}

// Shape returns the shape of the result: channels, height and width.
func (p Preprocess) Shape() []int { return []int{len(p.Mean), p.Crop, p.Crop} }

// Check reports whether the settings are valid. A side may be up to 8,192 pixels.
func (p Preprocess) Check() error {
	if p.Crop < 1 || max(p.Crop, p.Resize) > maxSide || p.Resize != 0 && p.Resize < p.Crop {
		return fmt.Errorf("preprocessing: expected 1 ≤ crop ≤ resize ≤ %d, found crop %d and resize %d", maxSide, p.Crop, p.Resize)
	}
	if n := len(p.Mean); n != 1 && n != 3 || len(p.Std) != n {
		return fmt.Errorf("preprocessing: expected 1 or 3 means and as many deviations, found %d and %d", n, len(p.Std))
	}
	for c, std := range p.Std {
		if !(std > 0 && std < math.MaxFloat32 && math.Abs(p.Mean[c]) < math.MaxFloat32) {
			return fmt.Errorf("preprocessing: expected a finite mean and a positive deviation, found %v and %v", p.Mean[c], std)
		}
	}
	return nil
}

// Apply writes the input for an image to the start of dst, a channel after another.
func (p Preprocess) Apply(dst []float32, m *Image) error {
	set, err := p.prepare(dst, m)
	if err != nil {
		return err
	}
	short, side := max(p.Resize, p.Crop), min(m.Width, m.Height)
	if m.Channels == 1 && m.Width == short && m.Height == short && p.Crop == short {
		p.normalize(set, dst, m)
		return nil
	}
	centre := func(in int) span {
		out := short * in / side
		return span{0, in, out, int(math.RoundToEven(float64(out-p.Crop) / 2)), p.Crop}
	}
	p.transform(set, dst, m, centre(m.Width), centre(m.Height), false)
	return nil
}

// Augment is Apply for training: a random crop and flip take the place of Resize and CenterCrop.
// Its randomness comes from seed alone.
func (p Preprocess) Augment(dst []float32, m *Image, a Augmentation, seed uint64) error {
	r := newRandom(seed)
	flip := r.below(2) == 1 && !a.NoFlip
	box, err := a.Crop.box(m.Width, m.Height, r)
	if err != nil {
		return err
	}
	return p.ApplyBox(dst, m, box, flip)
}

// ApplyBox is Apply for a given part of the image. It scales the box to Crop × Crop, and mirrors it left to
// right if flip is set. Pixels outside the box do not contribute.
func (p Preprocess) ApplyBox(dst []float32, m *Image, box image.Rectangle, flip bool) error {
	set, err := p.prepare(dst, m)
	if err != nil {
		return err
	}
	if err := m.checkBox(box); err != nil {
		return err
	}
	across, down := spans(box, p.Crop, p.Crop)
	p.transform(set, dst, m, across, down, flip)
	return nil
}

func (p Preprocess) prepare(dst []float32, m *Image) (kernel.Set, error) {
	if err := p.Check(); err != nil {
		return 0, err
	}
	if err := m.check(); err != nil {
		return 0, err
	}
	if n := len(p.Mean) * p.Crop * p.Crop; len(dst) < n {
		return 0, fmt.Errorf("the input takes %d values, and there is room for %d", n, len(dst))
	}
	return kernel.Select()
}

func (p Preprocess) transform(set kernel.Set, dst []float32, m *Image, across, down span, flip bool) {
	r := resizers.Get().(*resizer)
	defer resizers.Put(r)
	if m.Channels > len(p.Mean) {
		toGrey(&r.grey, m)
		m = &r.grey
	}
	p.normalize(set, dst, r.resize(set, m, across, down, flip))
}

// normalize takes an image whose lines hold one channel after another. A grey one supplies every channel.
func (p Preprocess) normalize(set kernel.Set, dst []float32, m *Image) {
	area := m.Width * m.Height
	for c, std := range p.Std {
		plane, scale, shift := dst[c*area:][:area], float32(1/(255*std)), float32(-p.Mean[c]/std)
		if m.Channels == 1 {
			set.ScaleBytes(plane, m.Pix, scale, shift)
			continue
		}
		for y := range m.Height {
			set.ScaleBytes(plane[y*m.Width:][:m.Width], m.Pix[(y*m.Channels+c)*m.Width:], scale, shift)
		}
	}
}
