// Package picture draws the pictures of a dataset.
package picture

import (
	"image"
	"image/color"
	"image/draw"
	"math"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
)

// Sheet lays out square images, each above its caption. An image is three planes of values from 0 to 1.
func Sheet(images []float32, side int, captions []string) (image.Image, error) {
	const gap, captionHeight, fontSize = 8, 24, 15
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: fontSize, DPI: 72})
	if err != nil {
		return nil, err
	}
	columns := max(1, min(len(captions), int(math.Ceil(math.Sqrt(2*float64(len(captions)))))))
	rows, cell := (len(captions)+columns-1)/columns, image.Pt(side+gap, side+captionHeight+gap)
	sheet := image.NewRGBA(image.Rect(0, 0, gap+columns*cell.X, gap+rows*cell.Y))
	draw.Draw(sheet, sheet.Rect, image.White, image.Point{}, draw.Src)
	pen := font.Drawer{Dst: sheet, Src: image.Black, Face: face}

	area := side * side
	for i, caption := range captions {
		left, top := gap+i%columns*cell.X, gap+i/columns*cell.Y
		level := func(plane, pixel int) uint8 { return uint8(images[(3*i+plane)*area+pixel]*255 + 0.5) }
		for pixel := range area {
			sheet.SetRGBA(left+pixel%side, top+pixel/side, color.RGBA{level(0, pixel), level(1, pixel), level(2, pixel), 255})
		}
		text := []rune(term.Plain(caption))
		for len(text) > 1 && pen.MeasureString(string(text)).Ceil() > side {
			text = append(text[:len(text)-2], '…')
		}
		pen.Dot = fixed.P(left, top+side+fontSize+3)
		pen.DrawString(string(text))
	}
	return sheet, nil
}
