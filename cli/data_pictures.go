package cli

import (
	"context"
	"fmt"
	"image/png"
	"io"
	"iter"
	"math"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/picture"
	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

func (c *dataCommand) show() *cobra.Command {
	loader := data.Loader{BatchSize: 32, Preprocess: vision.Preprocess{Crop: 224, Mean: []float64{0, 0, 0}, Std: []float64{1, 1, 1}}}
	var augmenting recipe.Augmenting
	cmd := &cobra.Command{
		Use:     "show D -o PNG",
		Short:   "Draw the first training batch, cropped and flipped at random, with its labels",
		Example: "  gaggle data show photos -o batch.png",
		Args:    arguments("D"),
		RunE: c.onSource(func(ctx context.Context, d *source.Dataset) error {
			loader.Dataset, loader.Augment, loader.Preprocess.Resize = d, augmenting.Chosen(true), loader.Preprocess.Crop*8/7
			for batch, err := range loader.Epoch(ctx, 0) {
				if err != nil {
					return err
				}
				var captions []string
				for _, label := range batch.Labels {
					captions = append(captions, className(&models.Info{Labels: d.Labels()}, label))
				}
				sheet, err := picture.Sheet(batch.Input, loader.Preprocess.Crop, captions)
				if err != nil {
					return err
				}
				return c.save(func(w io.Writer) error { return png.Encode(w, sheet) })
			}
			return errNoSamples
		}),
	}
	c.outFlag(cmd, "PNG", "the picture to write")
	intFlag(cmd, &loader.BatchSize, "batch-size", 1, 256, "images on the sheet")
	intFlag(cmd, &loader.Preprocess.Crop, "image-size", 16, 512, "the side of each")
	lanesFlag(cmd, &loader.Lanes)
	cmd.Flags().Uint64Var(&loader.Seed, "seed", 0, "fixes the samples and their crops")
	cmd.Flags().BoolVar(&loader.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	augmentFlags(cmd, &augmenting)
	return c.withFlags(cmd)
}

var samplerNames = []string{"training", "sharded", "chunked", "distributed-chunked"}

// An ordering is a sampler, and the settings of any.
type ordering struct {
	data.Order
	sampler                 string
	ranks, epoch, chunkSize int
	shuffleFirst            bool
}

func (c *dataCommand) order() *cobra.Command {
	o, limit := ordering{Order: data.Order{BatchSize: 32}, sampler: samplerNames[0], ranks: 1}, 0
	cmd := &cobra.Command{
		Use:   "order D -o PNG",
		Short: "Plot the order in which an epoch reads the samples",
		Example: `  gaggle data order shards/index.json --ranks 4 -o order.png
  gaggle data order shards/index.json --sampler chunked --chunk-size 1000 --limit 2500 -o order.png`,
		Args: arguments("D"),
		RunE: c.onSource(func(ctx context.Context, d *source.Dataset) error {
			if o.ranks > 1 && (o.sampler == "sharded" || o.sampler == "chunked") {
				return usagef("the %s sampler has no ranks", o.sampler)
			} else if d.Len() == 0 {
				return errNoSamples
			}
			o.Edges = d.Edges()
			plot := picture.Order{Title: fmt.Sprintf("The %s order of epoch %d: %d samples in %s", o.sampler, o.epoch, d.Len(), count(len(o.Edges)-1, "shard")), Edges: o.Edges}
			for rank := range o.ranks {
				plot.Ranks = append(plot.Ranks, o.samples(rank))
			}
			if plot.Reads = (d.Len() + o.ranks - 1) / o.ranks; limit > 0 {
				plot.Reads = min(plot.Reads, limit)
			}
			return c.save(func(w io.Writer) error { return plot.Write(ctx, w) })
		}),
	}
	c.outFlag(cmd, "PNG", "the picture to write")
	choiceFlag(cmd, &o.sampler, "sampler", "the order of gaggle train, or that of a wids sampler", samplerNames...)
	intFlag(cmd, &o.ranks, "ranks", 1, 64, "ranks, each in a colour")
	intFlag(cmd, &o.epoch, "epoch", 0, 1<<30, "the epoch, counted from 0")
	intFlag(cmd, &limit, "limit", 1, math.MaxInt, "plot only each rank's first reads (default all)")
	intFlag(cmd, &o.BatchSize, "batch-size", 1, 1<<20, "rows in a training batch, over all ranks")
	lanesFlag(cmd, &o.Lanes)
	intFlag(cmd, &o.chunkSize, "chunk-size", 1, math.MaxInt32, "samples in a chunk (default 2,000, or 1,000,000 if distributed)")
	cmd.Flags().Uint64Var(&o.Seed, "seed", 0, "fixes the order")
	cmd.Flags().BoolVar(&o.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	cmd.Flags().BoolVar(&o.shuffleFirst, "shuffle-first", false, "make a wids sampler shuffle its shards or chunks in epoch 0 too")
	return c.withFlags(cmd)
}

// samples yields what a rank reads.
func (o ordering) samples(rank int) iter.Seq[int] {
	n, seed := o.Edges[len(o.Edges)-1], o.Seed
	switch o.sampler {
	case "sharded":
		return data.ShardedSampler{Edges: o.Edges, Seed: seed, ShuffleFirst: o.shuffleFirst}.Epoch(o.epoch)
	case "chunked":
		return data.ChunkedSampler{Samples: n, ChunkSize: o.chunkSize, Seed: seed, ShuffleFirst: o.shuffleFirst, NoShuffle: o.NoShuffle}.Epoch(o.epoch)
	case "distributed-chunked":
		return data.DistributedChunkedSampler{
			Samples: n, Rank: rank, Ranks: o.ranks, ChunkSize: o.chunkSize, Seed: seed, ShuffleFirst: o.shuffleFirst, NoShuffle: o.NoShuffle,
		}.Epoch(o.epoch)
	}
	return func(yield func(int) bool) {
		sequence := o.Epoch(o.epoch)
		for offset := 0; offset < n; offset += o.BatchSize {
			for at, end := sequence.Share(offset, rank, o.ranks); at < end; at++ {
				if sample, _ := sequence.At(at); !yield(sample) {
					return
				}
			}
		}
	}
}
