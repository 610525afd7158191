// Package picture draws the pictures of a dataset: a contact sheet of a batch, and a plot of the order of its samples.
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

// The measures of a sheet, in pixels.
const (
	gap           = 8 // around each image with its caption
	captionHeight = 24
	fontSize      = 15
	baseline      = fontSize + 3 // of a caption, below its image
)

// Sheet lays out square images in a grid, each above its caption.
// The images are [image][red, green, blue][side][side], with values from 0 to 1.
func Sheet(images []float32, side int, captions []string) (image.Image, error) {
	face, err := captionFace()
	if err != nil {
		return nil, err
	}

	columns, rows := gridSize(len(captions))
	cell := image.Pt(side+gap, side+captionHeight+gap)
	sheet := image.NewRGBA(image.Rect(0, 0, gap+columns*cell.X, gap+rows*cell.Y))
	draw.Draw(sheet, sheet.Rect, image.White, image.Point{}, draw.Src)
	drawer := &font.Drawer{Dst: sheet, Src: image.Black, Face: face}

	size := 3 * side * side
	for i, caption := range captions {
		left := gap + i%columns*cell.X
		top := gap + i/columns*cell.Y
		drawImage(sheet, left, top, images[i*size:(i+1)*size], side)
		drawer.Dot = fixed.P(left, top+side+baseline)
		drawer.DrawString(truncate(drawer, term.Plain(caption), side))
	}
	return sheet, nil
}

func captionFace() (font.Face, error) {
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	return opentype.NewFace(parsed, &opentype.FaceOptions{Size: fontSize, DPI: 72})
}

// gridSize returns a grid for n images that has about twice as many columns as rows.
func gridSize(n int) (columns, rows int) {
	columns = int(math.Ceil(math.Sqrt(2 * float64(n))))
	columns = max(1, min(columns, n))
	rows = (n + columns - 1) / columns
	return columns, rows
}

// drawImage copies an image of three planes onto the sheet.
func drawImage(sheet *image.RGBA, left, top int, planes []float32, side int) {
	toByte := func(x float32) uint8 { return uint8(x*255 + 0.5) }
	area := side * side
	for pixel := range area {
		sheet.SetRGBA(left+pixel%side, top+pixel/side, color.RGBA{
			R: toByte(planes[pixel]),
			G: toByte(planes[area+pixel]),
			B: toByte(planes[2*area+pixel]),
			A: 255,
		})
	}
}

// truncate shortens a text that is wider than so many pixels, and ends it with an ellipsis.
func truncate(drawer *font.Drawer, text string, width int) string {
	runes := []rune(text)
	for len(runes) > 1 && drawer.MeasureString(string(runes)).Ceil() > width {
		runes = append(runes[:len(runes)-2], '…')
	}
	return string(runes)
}
