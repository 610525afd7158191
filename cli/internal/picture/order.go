package picture

import (
	"context"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"iter"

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
	end := image.Pt(o.Reads, o.Edges[len(o.Edges)-1])
	p, err := newPlot(o.Title, "samples that the rank has read", "sample number", end)
	if err != nil {
		return err
	}
	if shards := len(o.Edges) - 1; shards <= maxShards {
		for _, edge := range o.Edges {
			p.rule(edge)
		}
	}

	for rank := range o.Ranks {
		colour := rankColours[rank%len(rankColours)]
		if err := o.plotRank(ctx, p, rank, colour); err != nil {
			return err
		}
		if len(o.Ranks) > 1 && len(o.Ranks) <= len(rankColours) { // each has a colour of its own
			p.legend(rank, fmt.Sprint("rank ", rank), colour)
		}
	}
	return png.Encode(w, p.Dst)
}

// plotRank draws a rank's reads, thinned so that all ranks together have about maxPoints at most.
func (o Order) plotRank(ctx context.Context, p *plot, rank int, colour color.Color) error {
	keepOneIn := uint64(1 + o.Reads*len(o.Ranks)/maxPoints)
	read := 0
	for sample := range o.Ranks[rank] {
		if read == o.Reads {
			break
		}
		// Reads take turns among a few shards, so a fixed stride could keep landing on the same one.
		if mix.Hash(uint64(read))%keepOneIn == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			p.dot(read, sample, colour)
		}
		read++
	}
	return nil
}
