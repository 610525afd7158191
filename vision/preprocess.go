package vision

import (
	"fmt"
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

// Shape returns the shape of the result: channels, height and width.
func (p Preprocess) Shape() []int { return []int{len(p.Mean), p.Crop, p.Crop} }

// Check reports whether the settings are valid. A side may be up to 8,192 pixels.
func (p Preprocess) Check() error {
	const maxSide = 1 << 13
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
	if err := p.Check(); err != nil {
		return err
	}
	channels, area := len(p.Mean), p.Crop*p.Crop
	if m.Width < 1 || m.Height < 1 || m.Channels != 1 && m.Channels != 3 || len(m.Pix) != m.Width*m.Height*m.Channels {
		return fmt.Errorf("%d bytes are not a grey or RGB image of %d×%d with %d channels", len(m.Pix), m.Width, m.Height, m.Channels)
	}
	if len(dst) < channels*area {
		return fmt.Errorf("the input takes %d values, and there is room for %d", channels*area, len(dst))
	}
	set, err := kernel.Select()
	if err != nil {
		return err
	}
	pix := m.withChannels(channels).resizeAndCrop(max(p.Resize, p.Crop), p.Crop).Pix
	for c, std := range p.Std {
		plane, scale, shift := dst[c*area:][:area], float32(1/(255*std)), float32(-p.Mean[c]/std)
		if channels == 1 {
			set.ScaleBytes(plane, pix, scale, shift)
			continue
		}
		for i := range plane {
			plane[i] = float32(float32(pix[i*channels+c])*scale) + shift
		}
	}
	return nil
}
