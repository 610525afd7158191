package report

import (
	"bytes"
	"encoding/base64"
	"html/template"
	"image/jpeg"
	"image/png"

	"github.com/gaggle-ml/gaggle/vision"
)

// The longer side of a thumbnail, in pixels.
const (
	maxSide  = 192
	tinySide = 64 // up to this it keeps every pixel exact, and the page enlarges it without blurring
)

// A thumbnail is a whole image, made small.
type thumbnail struct {
	URL  template.URL
	Tiny bool
}

// newThumbnail may overwrite the image.
func newThumbnail(m *vision.Image) (thumbnail, error) {
	side := max(m.Width, m.Height)
	var file bytes.Buffer
	if side <= tinySide {
		err := png.Encode(&file, m.Standard())
		return thumbnail{URL: dataURL("image/png", file.Bytes()), Tiny: true}, err
	}
	if side > maxSide {
		width, height := max(m.Width*maxSide/side, 1), max(m.Height*maxSide/side, 1)
		if err := vision.Resize(m, m, m.Bounds(), width, height); err != nil {
			return thumbnail{}, err
		}
	}
	err := jpeg.Encode(&file, m.Standard(), nil)
	return thumbnail{URL: dataURL("image/jpeg", file.Bytes())}, err
}

func dataURL(mediaType string, content []byte) template.URL {
	return template.URL("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(content))
}
