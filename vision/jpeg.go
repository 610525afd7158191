package vision

import (
	"image"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

var isJPEG = imagefile.Magic("\xff\xd8\xff")

// jpegDecoders lets calls reuse each other's memory.
var jpegDecoders = sync.Pool{New: func() any { return new(jpeg.Decoder) }}

func jpegConfig(file []byte) (image.Config, error) {
	h, err := jpeg.ReadHeader(file)
	return image.Config{Width: h.Width, Height: h.Height}, err
}

func decodeJPEG(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	h, err := jpeg.ReadHeader(file)
	if err != nil {
		return nil, err
	}
	return nil, decodeJPEGBox(dst, file, h.Channels, h.Bounds(1), 1)
}

// decodeJPEGBox sets dst to a box of the stored pixels, at 1/scale of their size.
func decodeJPEGBox(dst *Image, file []byte, channels int, box image.Rectangle, scale int) (err error) {
	defer recoverDecoder(&err)
	d := jpegDecoders.Get().(*jpeg.Decoder)
	dst.Reset(box.Dx(), box.Dy(), channels)
	err = d.Decode(dst.Pix, file, box, scale)
	jpegDecoders.Put(d) // not deferred, so that one which panics is not used again
	return err
}

// decodeJPEGView sets dst to the upright pixels that a view reads, at a reduced scale if p allows it.
// It tells the view where those lie.
func (p Preprocess) decodeJPEGView(dst *Image, file []byte, choose viewer) (view, error) {
	f := formatOf(file)
	h, err := jpeg.ReadHeader(file)
	if err == nil {
		err = checkSize(h.Width, h.Height)
	}
	if err != nil {
		return view{}, f.explain(err)
	}
	o := orientationOf(file)
	v, err := choose(o.size(h.Width, h.Height))
	if err != nil {
		return view{}, err
	}
	shift := 0
	if p.Reduce {
		shift = v.halvings()
	}

	// A reduced pixel stands for a square of stored ones, so the box grows to whole squares. Those at the far edges may
	// overhang the picture, and turning it can bring them to its start.
	scale := 1 << shift
	needed := o.storedBox(v.reach(), h.Width, h.Height)
	box := image.Rectangle{Min: needed.Min.Div(scale), Max: needed.Max.Add(image.Pt(scale-1, scale-1)).Div(scale)}
	covered := o.uprightBox(image.Rectangle{Min: box.Min.Mul(scale), Max: box.Max.Mul(scale)}, h.Width, h.Height)
	v.horizontal.origin, v.vertical.origin = covered.Min.X, covered.Min.Y
	v.horizontal.shift, v.vertical.shift = shift, shift

	if err := decodeJPEGBox(dst, file, h.Channels, box, scale); err != nil {
		return view{}, f.explain(err)
	}
	o.turn(dst)
	return v, nil
}
