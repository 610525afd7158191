package vision_test

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestDecode(t *testing.T) {
	grey, translucent := image.NewGray16(image.Rect(0, 0, 2, 1)), image.NewNRGBA(image.Rect(0, 0, 1, 1))
	grey.SetGray16(1, 0, color.Gray16{Y: 0x80ff})
	translucent.SetNRGBA(0, 0, color.NRGBA{R: 10, G: 20, B: 30, A: 3})
	paletted := image.NewPaletted(image.Rect(0, 0, 1, 1), color.Palette{color.RGBA{R: 1, G: 2, B: 3, A: 255}})
	var files [4]bytes.Buffer
	OK(png.Encode(&files[0], grey))
	OK(png.Encode(&files[1], translucent))
	OK(gif.Encode(&files[2], paletted, nil))
	OK(jpeg.Encode(&files[3], image.NewGray(image.Rect(0, 0, 1, 2)), nil))

	var m vision.Image
	for i, want := range [][]byte{{0, 0x80}, {252, 252, 252}, {1, 2, 3}, {0, 0}} {
		file := files[i].Bytes()
		if OK(vision.Decode(&m, file)); !bytes.Equal(m.Pix, want) {
			t.Errorf("file %d: got %+v, want %v", i, m, want)
		}
		WantError(t, vision.Decode(&m, file[:len(file)/2]), "damaged")
	}
	huge := slices.Concat([]byte("GIF89a\xff\xff\xff\xff"), files[2].Bytes()[10:])
	WantError(t, vision.Decode(&m, huge), "65535×65535")
	WantError(t, vision.Decode(&m, []byte("text")), "not a PNG")
}

func TestAFlatImageStaysFlatAtAnySize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(1, 60)
		var m vision.Image
		m.Reset(side.Draw(t, "width"), side.Draw(t, "height"), 3)
		for i := range m.Pix {
			m.Pix[i] = []byte{255, 51, 0}[i%3]
		}
		crop := side.Draw(t, "crop")
		resize := crop + side.Draw(t, "margin") - 1
		p := vision.Preprocess{Resize: resize, Crop: crop, Mean: []float64{0.5, 0.1, 1}, Std: []float64{0.25, 0.1, 2}}
		got := make([]float32, 3*crop*crop)
		OK(p.Apply(got, &m))
		for i, x := range got {
			if want := []float64{2, 1, -0.5}[i/(crop*crop)]; math.Abs(float64(x)-want) > 1e-6 {
				t.Fatalf("value %d is %v, want %v", i, x, want)
			}
		}
	})
}

func TestPreprocessErrors(t *testing.T) {
	m, one := &vision.Image{Width: 1, Height: 1, Channels: 1, Pix: []byte{0}}, []float64{1}
	dst := make([]float32, 1)
	WantError(t, vision.Preprocess{Crop: 2, Resize: 1, Mean: one, Std: one}.Apply(dst, m), "crop 2 and resize 1")
	WantError(t, vision.Preprocess{Crop: 1, Mean: one}.Apply(dst, m), "found 1 and 0")
	WantError(t, vision.Preprocess{Crop: 1, Mean: one, Std: []float64{0}}.Apply(dst, m), "positive deviation")
	WantError(t, vision.Preprocess{Crop: 2, Mean: one, Std: one}.Apply(dst, m), "room for 1")
	WantError(t, vision.Preprocess{Crop: 1, Mean: one, Std: one}.Apply(dst, &vision.Image{}), "not a grey or RGB image")
}
