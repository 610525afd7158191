package vision_test

import (
	"bytes"
	"image"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestBoxesLieWithinTheImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ascending := func(name string, most float64) [2]float64 {
			r := rapid.SliceOfN(rapid.Float64Range(0.001, most), 2, 2).Draw(t, name)
			return [2]float64{slices.Min(r), slices.Max(r)}
		}
		c, side := vision.RandomResizedCrop{Scale: ascending("scale", 2), Ratio: ascending("ratio", 50)}, rapid.IntRange(1, 5000)
		w, h, seed := side.Draw(t, "width"), side.Draw(t, "height"), rapid.Uint64().Draw(t, "seed")
		if box := Must(c.Box(w, h, seed)); box.Empty() || !box.In(image.Rect(0, 0, w, h)) || box != Must(c.Box(w, h, seed)) {
			t.Fatalf("got %v", box)
		}
	})
}

func TestBoxFallsBackToTheCentre(t *testing.T) {
	if box := Must(vision.RandomResizedCrop{}.Box(30, 1001, 1)); box != image.Rect(0, 480, 30, 520) {
		t.Errorf("got %v", box)
	}
}

func TestBoxErrors(t *testing.T) {
	for _, c := range []vision.RandomResizedCrop{{Scale: [2]float64{1, 0.5}}, {Scale: [2]float64{0, math.NaN()}}, {Ratio: [2]float64{0, 1}}} {
		WantError(t, Err(c.Box(9, 9, 0)), "ascending, finite")
	}
	WantError(t, Err(vision.RandomResizedCrop{}.Box(0, 9, 0)), "0×9 is empty")
	m := &vision.Image{Width: 1, Height: 1, Channels: 1, Pix: []byte{0}}
	WantError(t, vision.Resize(m, m, image.Rect(0, 0, 2, 1), 1, 1), "not within the image")
	WantError(t, vision.Resize(m, m, m.Bounds(), 1<<20, 1<<20), "1048576×1048576")
}

func TestFusedTransformIsCropThenResizeThenFlip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(1, 40)
		var m, cut vision.Image
		m.Reset(side.Draw(t, "width"), side.Draw(t, "height"), rapid.SampledFrom([]int{1, 3}).Draw(t, "channels"))
		for i := range m.Pix {
			m.Pix[i] = byte(i * i * 31 / 7)
		}
		box := Must(vision.RandomResizedCrop{}.Box(m.Width, m.Height, rapid.Uint64().Draw(t, "seed")))
		OK(vision.Resize(&cut, &m, box, box.Dx(), box.Dy()))
		for y, line := 0, cut.Width*cut.Channels; y < cut.Height; y++ {
			if !bytes.HasPrefix(m.Pix[((box.Min.Y+y)*m.Width+box.Min.X)*m.Channels:], cut.Pix[y*line:][:line]) {
				t.Fatalf("line %d of the crop %v has changed", y, box)
			}
		}
		p := vision.ImageNet()
		p.Resize, p.Crop = 0, side.Draw(t, "crop")
		OK(vision.Resize(&cut, &cut, cut.Bounds(), p.Crop, p.Crop))
		cut.Flip()
		got, want := make([]float32, 3*p.Crop*p.Crop), make([]float32, 3*p.Crop*p.Crop)
		OK(p.ApplyBox(got, &m, box, true))
		if OK(p.Apply(want, &cut)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAugmentFlipsHalfTheTime(t *testing.T) {
	var ramp vision.Image
	ramp.Reset(50, 50, 1)
	for i := range ramp.Pix {
		ramp.Pix[i] = byte(i % 50 * 5)
	}
	p, got, flipped := vision.Preprocess{Crop: 2, Mean: []float64{0}, Std: []float64{1}}, make([]float32, 4), 0
	for seed := range uint64(1000) {
		if OK(p.Augment(got, &ramp, vision.Augmentation{}, seed)); got[0] > got[1] {
			flipped++
		}
	}
	if flipped < 450 || flipped > 550 {
		t.Errorf("%d of 1000 were flipped", flipped)
	}
}
