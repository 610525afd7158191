package picture

import (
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

// An Order is a scatter plot of each sample's number against the time at which its rank reads it.
type Order struct {
	Title string
	Edges []int           // the number of each shard's first sample, and then the number of samples
	Ranks []iter.Seq[int] // the samples that each rank reads, in order
	Reads int             // how many of each rank's to plot
}

// rankColours can be told apart with any common colour blindness. They are Okabe and Ito's.
var rankColours = []color.RGBA{
	{0, 114, 178, 255},
	{230, 159, 0, 255},
	{0, 158, 115, 255},
	{213, 94, 0, 255},
	{204, 121, 167, 255},
	{86, 180, 233, 255},
	{0, 0, 0, 255},
	{190, 180, 30, 255},
}

const (
	maxPoints = 30_000 // beyond this, only a random subset is drawn
	maxShards = 64     // beyond this, the lines between shards are left out, since they would hide the points
)

// Write writes the plot as a PNG file.
func (o Order) Write(ctx context.Context, w io.Writer) error {
	p := newPlot(o.Title)
	o.addShardLines(p)
	for rank := range o.Ranks {
		if err := o.addRank(ctx, p, rank); err != nil {
			return err
		}
	}
	p.X.Min = 0
	p.Y.Min = 0

	// The legend goes in a strip to the right of the axes.
	const margin, legendWidth = 12, 60
	p.Legend.Top = true
	p.Legend.XOffs = legendWidth
	canvas := vgimg.NewWith(vgimg.UseWH(10*vg.Inch, 6*vg.Inch), vgimg.UseDPI(120))
	area := draw.Crop(draw.New(canvas), margin, -margin-legendWidth, margin, -margin)
	p.Draw(area)
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(w)
	return err
}

// newPlot returns an empty plot with its title and axes.
func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text = title
	p.Title.Padding = 8
	p.X.Label.Text = "samples that the rank has read"
	p.Y.Label.Text = "sample number"
	p.X.Tick.Marker = wholeTicks{}
	p.Y.Tick.Marker = wholeTicks{}

	fonts := []*font.Font{
		&p.Title.TextStyle.Font,
		&p.X.Label.TextStyle.Font,
		&p.Y.Label.TextStyle.Font,
		&p.X.Tick.Label.Font,
		&p.Y.Tick.Label.Font,
		&p.Legend.TextStyle.Font,
	}
	for _, f := range fonts {
		f.Variant = "Sans"
	}
	return p
}

// addShardLines draws a horizontal line at each edge of a shard.
func (o Order) addShardLines(p *plot.Plot) {
	if shards := len(o.Edges) - 1; shards > maxShards {
		return
	}
	for _, edge := range o.Edges {
		line := plotter.NewFunction(func(float64) float64 { return float64(edge) })
		line.Color = color.Gray{Y: 220}
		line.Width = 0.5
		p.Add(line)
	}
}

// addRank draws a rank's reads. It adds the rank to the legend if there are several, and each has a colour of its own.
func (o Order) addRank(ctx context.Context, p *plot.Plot, rank int) error {
	points, err := o.points(ctx, rank)
	if err != nil {
		return err
	}
	dots, err := plotter.NewScatter(points)
	if err != nil {
		return err
	}
	dots.GlyphStyle = draw.GlyphStyle{Color: rankColours[rank%len(rankColours)], Radius: 0.9, Shape: draw.CircleGlyph{}}
	p.Add(dots)

	if len(o.Ranks) > 1 && len(o.Ranks) <= len(rankColours) {
		key := *dots
		key.Radius = 3
		p.Legend.Add(fmt.Sprint("rank ", rank), &key)
	}
	return nil
}

// points returns a rank's reads, thinned so that all ranks together have about maxPoints at most.
func (o Order) points(ctx context.Context, rank int) (plotter.XYs, error) {
	keepOneIn := uint64(1 + o.Reads*len(o.Ranks)/maxPoints)
	var points plotter.XYs
	read := 0
	for sample := range o.Ranks[rank] {
		if read == o.Reads {
			break
		}
		// Reads take turns among a few shards, so a fixed stride could keep landing on the same one.
		if mix.Hash(uint64(read))%keepOneIn == 0 {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			points = append(points, plotter.XY{X: float64(read), Y: float64(sample)})
		}
		read++
	}
	return points, nil
}

// wholeTicks is a plot.Ticker that labels an axis from zero with round whole numbers.
type wholeTicks struct{}

func (wholeTicks) Ticks(_, end float64) []plot.Tick {
	step := tickStep(end)
	var ticks []plot.Tick
	for at := 0; float64(at) <= end; at += step {
		ticks = append(ticks, plot.Tick{Value: float64(at), Label: strconv.Itoa(at)})
	}
	return ticks
}

// tickStep returns the least of 1, 2, 5, 10, 20, 50, … that reaches end in ten steps.
func tickStep(end float64) int {
	for power := 1; ; power *= 10 {
		for _, digit := range []int{1, 2, 5} {
			if step := digit * power; float64(10*step) >= end {
				return step
			}
		}
	}
}
