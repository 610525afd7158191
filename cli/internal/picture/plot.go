package picture

import (
	"image"
	"image/color"
	"image/draw"
	"strconv"

	"golang.org/x/image/font"
	"golang.org/x/image/math/fixed"
)

// A plot is a scatter plot whose axes count from zero.
// It is drawn here because gonum's package adds 7 MB of fonts and formats to the binary, which every server maps.
type plot struct {
	font.Drawer
	end image.Point // the greatest value on each axis
}

// The measures of a plot, in pixels.
var (
	plotBounds = image.Rect(0, 0, 1200, 720)
	plotArea   = image.Rect(120, 70, 1090, 650) // between the axes
)

const tickLength = 6

// Where text lies beside its point, as the share of its width that is to the left.
const (
	alignLeft   = 0
	alignCentre = 0.5
	alignRight  = 1
)

// newPlot returns an empty plot with its title and axes.
func newPlot(title, xLabel, yLabel string, end image.Point) (*plot, error) {
	face, err := captionFace()
	if err != nil {
		return nil, err
	}
	p := &plot{
		Drawer: font.Drawer{Dst: image.NewRGBA(plotBounds), Src: image.Black, Face: face},
		end:    image.Pt(max(end.X, 1), max(end.Y, 1)),
	}
	left, top, right, bottom := plotArea.Min.X, plotArea.Min.Y, plotArea.Max.X, plotArea.Max.Y
	centre := (left + right) / 2

	p.fill(plotBounds, color.White)
	p.text(truncate(&p.Drawer, title, plotArea.Dx()), centre, captionHeight, alignCentre)
	p.text(xLabel, centre, bottom+2*captionHeight, alignCentre)
	p.text(yLabel, left, top-captionHeight, alignCentre)
	p.fill(image.Rect(left, bottom, right, bottom+1), color.Black)
	p.fill(image.Rect(left, top, left+1, bottom), color.Black)

	for value := 0; value <= p.end.X; value += tickStep(p.end.X) {
		x := p.at(value, 0).X
		p.fill(image.Rect(x, bottom, x+1, bottom+tickLength), color.Black)
		p.text(strconv.Itoa(value), x, bottom+tickLength+fontSize, alignCentre)
	}
	for value := 0; value <= p.end.Y; value += tickStep(p.end.Y) {
		y := p.at(0, value).Y
		p.fill(image.Rect(left-tickLength, y, left, y+1), color.Black)
		p.text(strconv.Itoa(value), left-2*tickLength, y, alignRight)
	}
	return p, nil
}

// tickStep returns the least of 1, 2, 5, 10, 20, 50, … that reaches end in ten steps.
func tickStep(end int) int {
	for power := 1; ; power *= 10 {
		for _, digit := range []int{1, 2, 5} {
			if step := digit * power; 10*step >= end {
				return step
			}
		}
	}
}

// at returns the pixel of a pair of values.
func (p *plot) at(x, y int) image.Point {
	return image.Pt(plotArea.Min.X+x*plotArea.Dx()/p.end.X, plotArea.Max.Y-y*plotArea.Dy()/p.end.Y)
}

// dot marks a pair of values.
func (p *plot) dot(x, y int, colour color.Color) {
	p.fill(image.Rect(-1, -1, 2, 2).Add(p.at(x, y)), colour)
}

// rule draws a faint horizontal line, unless it would hide the axis.
func (p *plot) rule(y int) {
	if y > 0 {
		p.fill(image.Rect(1, 0, plotArea.Dx(), 1).Add(p.at(0, y)), color.Gray{Y: 220})
	}
}

// legend names a colour, on the given line of a list to the right of the axes.
func (p *plot) legend(line int, name string, colour color.Color) {
	key := image.Pt(plotArea.Max.X+captionHeight, plotArea.Min.Y+line*captionHeight)
	p.fill(image.Rect(-5, -5, 5, 5).Add(key), colour)
	p.text(name, key.X+fontSize, key.Y, alignLeft)
}

func (p *plot) fill(r image.Rectangle, colour color.Color) {
	draw.Draw(p.Dst, r, image.NewUniform(colour), image.Point{}, draw.Src)
}

// text writes a line whose middle is at the height y.
func (p *plot) text(line string, x, y int, align float64) {
	width := p.MeasureString(line).Round()
	p.Dot = fixed.P(x-int(align*float64(width)), y+fontSize/3)
	p.DrawString(line)
}
