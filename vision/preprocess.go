package vision

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A Preprocess turns an image into a model's input. It is torchvision's Resize, CenterCrop, ToTensor and
// Normalize, after a conversion to grey or RGB. A model folder stores one.
type Preprocess struct {
	Resize int       `json:"resize"` // the short side is first scaled to this; 0 means Crop
	Crop   int       `json:"crop"`   // the side of the square that is then cut from the centre
	Mean   []float64 `json:"mean"`   // of each channel, on a scale of 0 to 1; its length is the number of channels
	Std    []float64 `json:"std"`    // the standard deviation of each channel, on the same scale

	Bicubic bool `json:"bicubic,omitempty"` // scale with Pillow's bicubic filter, and not its bilinear one
	Squash  bool `json:"squash,omitempty"`  // scale both sides to Resize, whatever that does to the proportions

	// Transformers rounds as that library does, and not as Pillow and torchvision: the filter has PyTorch's weights
	// of 16 bits, which changes some pixels by a level or so, and the crop's offsets are rounded down.
	Transformers bool `json:"transformers,omitempty"`

	// Reduce lets ApplyFile and AugmentFile decode a large JPEG at 1/2, 1/4 or 1/8 of its size, which saves time and
	// memory. A photograph's input then differs from Pillow's by less than a grey level, on average.
	//
	// It takes the least size that leaves the picture, or the random box, four times as wide and as high as it is
	// resized to. So under Resize 256, it begins at a short side of 2,048. A page of small, sharp text can differ more.
	Reduce bool `json:"reduce,omitempty"`
}

// maxSide bounds the side of a result.
const maxSide = 1 << 13

// ImageNet returns the preprocessing of torchvision's ImageNet classifiers.
func ImageNet() Preprocess {
	return Preprocess{
		Resize: 256,
		Crop:   224,
		Mean:   []float64{0.485, 0.456, 0.406},
		Std:    []float64{0.229, 0.224, 0.225},
	}
}

// Shape returns the shape of the result: channels, height and width.
func (p Preprocess) Shape() []int { return []int{len(p.Mean), p.Crop, p.Crop} }

// With returns p, but with each field that is set in changes. A new Crop keeps the same share of an image, unless
// Resize is set too. One value of Mean or Std serves every channel.
func (p Preprocess) With(changes Preprocess) (Preprocess, error) {
	if changes.Crop != 0 && p.Crop != 0 {
		p.Resize = (p.Resize*changes.Crop + p.Crop/2) / p.Crop
	}
	p.Crop = cmp.Or(changes.Crop, p.Crop)
	p.Resize = cmp.Or(changes.Resize, p.Resize)
	p.Bicubic = p.Bicubic || changes.Bicubic
	p.Squash = p.Squash || changes.Squash
	p.Transformers = p.Transformers || changes.Transformers
	p.Reduce = p.Reduce || changes.Reduce

	channels := len(p.Mean)
	for _, values := range [][]float64{changes.Mean, changes.Std} {
		if len(values) > 1 && len(values) != channels {
			return p, fmt.Errorf("the images have %d channels, so a mean or a deviation cannot have %d values",
				channels, len(values))
		}
	}
	if len(changes.Mean) > 0 {
		p.Mean = slices.Repeat(changes.Mean, channels/len(changes.Mean))
	}
	if len(changes.Std) > 0 {
		p.Std = slices.Repeat(changes.Std, channels/len(changes.Std))
	}
	return p, p.Check()
}

// Check reports whether the settings are valid. A side may be up to 8,192 pixels.
func (p Preprocess) Check() error {
	if p.Crop < 1 || max(p.Crop, p.Resize) > maxSide || (p.Resize != 0 && p.Resize < p.Crop) {
		return fmt.Errorf("preprocessing: expected 1 ≤ crop ≤ resize ≤ %d, found crop %d and resize %d",
			maxSide, p.Crop, p.Resize)
	}
	channels := len(p.Mean)
	if (channels != 1 && channels != 3) || len(p.Std) != channels {
		return fmt.Errorf("preprocessing: expected 1 or 3 means and as many deviations, found %d and %d",
			channels, len(p.Std))
	}
	for c, std := range p.Std {
		mean := p.Mean[c]
		valid := 0 < std && std < math.MaxFloat32 && math.Abs(mean) < math.MaxFloat32 // false for a NaN
		if !valid {
			return fmt.Errorf("preprocessing: expected a finite mean and a positive deviation, found %v and %v", mean, std)
		}
	}
	return nil
}

// Apply writes the input for an image to the start of dst, one channel after another.
func (p Preprocess) Apply(dst []float32, m *Image) error {
	return p.apply(dst, m, func(width, height int) (view, error) { return p.centreView(width, height), nil })
}

// Augment is Apply for training: a random crop and flip take the place of Resize and CenterCrop.
// Its randomness comes from seed alone.
func (p Preprocess) Augment(dst []float32, m *Image, a Augmentation, seed uint64) error {
	return p.apply(dst, m, func(width, height int) (view, error) { return p.randomView(width, height, a, seed) })
}

// ApplyBox is Apply for a given part of the image. It scales the box to Crop × Crop, and mirrors it left to
// right if flip is set. Pixels outside the box do not contribute.
func (p Preprocess) ApplyBox(dst []float32, m *Image, box image.Rectangle, flip bool) error {
	return p.apply(dst, m, func(int, int) (view, error) { return p.boxView(box, flip), m.checkBox(box) })
}

func (p Preprocess) apply(dst []float32, m *Image, choose viewer) error {
	kernels, err := p.prepare(dst)
	if err != nil {
		return err
	}
	if err := m.check(); err != nil {
		return err
	}
	v, err := choose(m.Width, m.Height)
	if err != nil {
		return err
	}
	p.transform(kernels, dst, m, v)
	return nil
}

// prepare checks the settings and the size of dst, and returns the kernels to use.
func (p Preprocess) prepare(dst []float32) (kernel.Set, error) {
	if err := p.Check(); err != nil {
		return 0, err
	}
	if n := len(p.Mean) * p.Crop * p.Crop; len(dst) < n {
		return 0, fmt.Errorf("the input takes %d values, and there is room for %d", n, len(dst))
	}
	return kernel.Select()
}

// transform converts m to grey if the input is grey, resizes a view of it, and normalises that into dst.
func (p Preprocess) transform(kernels kernel.Set, dst []float32, m *Image, v view) {
	if m.Channels == 1 && v.keeps(m) {
		p.normalize(kernels, dst, m) // the pixels are already the right ones, in the right order
		return
	}
	r := resizers.Get().(*resizer)
	defer resizers.Put(r)
	if m.Channels > len(p.Mean) {
		toGrey(&r.grey, m)
		m = &r.grey
	}
	resized := r.resize(kernels, m, v.horizontal, v.vertical, v.flip)
	p.normalize(kernels, dst, resized)
}

// normalize writes (pixel/255 - mean) / std to dst, one channel after another. The image must be line-planar, as
// resizer.resize leaves it. A grey one supplies every channel.
func (p Preprocess) normalize(kernels kernel.Set, dst []float32, m *Image) {
	area := m.Width * m.Height
	for c, std := range p.Std {
		plane := dst[c*area:][:area]
		scale := float32(1 / (255 * std))
		shift := float32(-p.Mean[c] / std)
		if m.Channels == 1 {
			kernels.ScaleBytes(plane, m.Pix, scale, shift)
			continue
		}
		for y := range m.Height {
			line := m.Pix[(y*m.Channels+c)*m.Width:]
			kernels.ScaleBytes(plane[y*m.Width:][:m.Width], line, scale, shift)
		}
	}
}
