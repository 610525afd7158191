package picture

import (
	"cmp"
	"context"
	"fmt"
	"image/color"
	"io"
	"iter"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// An Order is a plot of each sample's number against the time at which its rank reads it.
type Order struct {
	Title string
	Edges []int // of the shards
	Ranks []iter.Seq[int]
	Reads int // how many of each rank's to plot
}

// These colours can be told apart with any common colour blindness. They are Okabe and Ito's.
var colours = []color.RGBA{{0, 114, 178, 255}, {230, 159, 0, 255}, {0, 158, 115, 255}, {213, 94, 0, 255}, {204, 121, 167, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}, {190, 180, 30, 255}}

const (
	mostPoints = 30_000 // beyond which a random few stand for the rest
	mostEdges  = 64     // beyond which lines between the shards would hide them
)

// Write writes the plot as a PNG file.
func (o Order) Write(ctx context.Context, w io.Writer) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = o.Title, "samples that the rank has read", "sample number"
	p.X.Tick.Marker, p.Y.Tick.Marker, p.Title.Padding = wholeTicks{}, wholeTicks{}, 8
	for _, f := range []*font.Font{&p.Title.TextStyle.Font, &p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font, &p.Legend.TextStyle.Font} {
		f.Variant = "Sans"
	}
	for _, edge := range o.Edges {
		if len(o.Edges) <= mostEdges+1 {
			line := plotter.NewFunction(func(float64) float64 { return float64(edge) })
			line.Color, line.Width = color.Gray{Y: 220}, 0.5
			p.Add(line)
		}
	}
	for rank, samples := range o.Ranks {
		dots, err := plotter.NewScatter(o.points(ctx, samples))
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		dots.GlyphStyle = draw.GlyphStyle{Color: colours[rank%len(colours)], Radius: 0.9, Shape: draw.CircleGlyph{}}
		p.Add(dots)
		if len(o.Ranks) > 1 && len(o.Ranks) <= len(colours) {
			key := *dots
			key.Radius = 3
			p.Legend.Add(fmt.Sprint("rank ", rank), &key)
		}
	}
	const margin, legend = 12, 60
	canvas := vgimg.NewWith(vgimg.UseWH(10*vg.Inch, 6*vg.Inch), vgimg.UseDPI(120))
	p.Legend.Top, p.Legend.XOffs, p.X.Min, p.Y.Min = true, legend, 0, 0
	p.Draw(draw.Crop(draw.New(canvas), margin, -margin-legend, margin, -margin))
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(w)
	return err
}

func (o Order) points(ctx context.Context, samples iter.Seq[int]) (points plotter.XYs) {
	oneIn, read := uint64(1+o.Reads*len(o.Ranks)/mostPoints), 0
	for sample := range samples {
		if read == o.Reads {
			break
		}
		if mix.Hash(uint64(read))%oneIn == 0 { // a fixed stride would pick out one lane
			if points = append(points, plotter.XY{X: float64(read), Y: float64(sample)}); ctx.Err() != nil {
				break
			}
		}
		read++
	}
	return points
}

// wholeTicks labels an axis from zero with round numbers.
type wholeTicks struct{}

func (wholeTicks) Ticks(_, most float64) (ticks []plot.Tick) {
	step := 1
	for i := 0; float64(step*10) < most; i++ {
		step = step * []int{4, 5, 4}[i%3] / 2 // 1, 2, 5, 10, …
	}
	for at := 0; float64(at) <= most; at += step {
		ticks = append(ticks, plot.Tick{Value: float64(at), Label: strconv.Itoa(at)})
	}
	return ticks
}
