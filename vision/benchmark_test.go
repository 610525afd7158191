package vision_test

import (
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// noise returns an image whose pixels follow no smooth pattern.
func noise(width, height, channels int) *vision.Image {
	m := new(vision.Image)
	m.Reset(width, height, channels)
	for i := range m.Pix {
		m.Pix[i] = byte(i * i * 31 / 7)
	}
	return m
}

// photo returns an image of a size that is common in ImageNet.
func photo() *vision.Image { return noise(500, 375, 3) }

func BenchmarkResize(b *testing.B) {
	src := photo()
	var dst vision.Image
	b.ReportAllocs()
	for b.Loop() {
		OK(vision.Resize(&dst, src, src.Bounds(), 341, 256))
	}
}

// BenchmarkApply measures evaluation's path: resize, centre crop and normalise. A grey image of the right size is
// only normalised.
func BenchmarkApply(b *testing.B) {
	for _, c := range []struct {
		name string
		p    vision.Preprocess
		src  *vision.Image
	}{
		{"ImageNet", vision.ImageNet(), photo()},
		{"Grey28", vision.Preprocess{Crop: 28, Mean: []float64{0.5}, Std: []float64{0.25}}, noise(28, 28, 1)},
	} {
		b.Run(c.name, func(b *testing.B) {
			dst := make([]float32, len(c.p.Mean)*c.p.Crop*c.p.Crop)
			b.ReportAllocs()
			for b.Loop() {
				OK(c.p.Apply(dst, c.src))
			}
		})
	}
}

// BenchmarkAugment measures training's path: random crop, resize, flip and normalise.
func BenchmarkAugment(b *testing.B) {
	const seeds = 64 // in a cycle, so that the mix of boxes does not depend on the number of iterations
	p, src := vision.ImageNet(), photo()
	dst := make([]float32, 3*p.Crop*p.Crop)
	b.ReportAllocs()
	for i := uint64(0); b.Loop(); i++ {
		OK(p.Augment(dst, src, vision.Augmentation{}, i%seeds))
	}
}
