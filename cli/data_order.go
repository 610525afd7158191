package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/picture"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
)

// The values of --sampler: the order of gaggle train, and those of the three samplers of wids.
const (
	trainingSampler    = "training"
	shardedSampler     = "sharded"
	chunkedSampler     = "chunked"
	distributedSampler = "distributed-chunked"
)

// orderCommand holds the flags of gaggle data order.
type orderCommand struct {
	*dataCommand
	sampler string
	ranks   int
	epoch   int
	limit   int // 0 means all

	training     data.Order // the other samplers take their Edges, Seed and NoShuffle from it
	chunkSize    int
	shuffleFirst bool
}

func (c *dataCommand) order() *cobra.Command {
	o := &orderCommand{dataCommand: c, sampler: trainingSampler, ranks: 1, training: data.Order{BatchSize: 32}}
	cmd := &cobra.Command{
		Use:   "order D -o PNG",
		Short: "Plot the order in which an epoch reads the samples",
		Example: `  gaggle data order shards/index.json --ranks 4 -o order.png
  gaggle data order shards/index.json --sampler chunked --chunk-size 1000 --limit 2500 -o order.png`,
		Args: arguments("D"),
		RunE: c.datasetAction(o.run),
	}
	flags := cmd.Flags()
	c.outFlag(cmd, "PNG", "the picture to write")
	choiceFlag(cmd, &o.sampler, "sampler", "the order of gaggle train, or that of a wids sampler",
		trainingSampler, shardedSampler, chunkedSampler, distributedSampler)
	intFlag(cmd, &o.ranks, "ranks", 1, 64, "ranks, each in a colour")
	intFlag(cmd, &o.epoch, "epoch", 0, 1<<30, "the epoch, counted from 0")
	intFlag(cmd, &o.limit, "limit", 1, math.MaxInt, "plot only each rank's first reads (default all)")
	intFlag(cmd, &o.training.BatchSize, "batch-size", 1, 1<<20, "rows in a training batch, over all ranks")
	lanesFlag(cmd, &o.training.Lanes)
	intFlag(cmd, &o.chunkSize, "chunk-size", 1, math.MaxInt32,
		"samples in a chunk (default 2,000, or 1,000,000 if distributed)")
	flags.Uint64Var(&o.training.Seed, "seed", 0, "fixes the order")
	flags.BoolVar(&o.training.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	flags.BoolVar(&o.shuffleFirst, "shuffle-first", false,
		"make a wids sampler shuffle its shards or chunks in epoch 0 too")
	c.datasetFlags(cmd)
	return cmd
}

func (o *orderCommand) run(ctx context.Context, d *source.Dataset) error {
	if o.ranks > 1 && (o.sampler == shardedSampler || o.sampler == chunkedSampler) {
		return usagef("the %s sampler has no ranks", o.sampler)
	}
	if d.Len() == 0 {
		return errNoSamples
	}
	o.describeData(ctx, asData, d)
	edges := d.Edges()
	o.training.Edges = edges

	shards := count(len(edges)-1, "shard")
	plot := picture.Order{
		Title: fmt.Sprintf("The %s order of epoch %d: %d samples in %s", o.sampler, o.epoch, d.Len(), shards),
		Edges: edges,
		Reads: (d.Len() + o.ranks - 1) / o.ranks,
	}
	if o.limit > 0 {
		plot.Reads = min(plot.Reads, o.limit)
	}
	for rank := range o.ranks {
		plot.Ranks = append(plot.Ranks, o.samples(rank, d.Len()))
	}
	return o.save(func(w io.Writer) error { return plot.Write(ctx, w) })
}

// samples yields the numbers of the samples that a rank reads, of n in all.
func (o *orderCommand) samples(rank, n int) iter.Seq[int] {
	switch o.sampler {
	case shardedSampler:
		return data.ShardedSampler{
			Edges:        o.training.Edges,
			Seed:         o.training.Seed,
			ShuffleFirst: o.shuffleFirst,
		}.Epoch(o.epoch)
	case chunkedSampler:
		return data.ChunkedSampler{
			Samples:      n,
			ChunkSize:    o.chunkSize,
			Seed:         o.training.Seed,
			ShuffleFirst: o.shuffleFirst,
			NoShuffle:    o.training.NoShuffle,
		}.Epoch(o.epoch)
	case distributedSampler:
		return data.DistributedChunkedSampler{
			Samples:      n,
			Rank:         rank,
			Ranks:        o.ranks,
			ChunkSize:    o.chunkSize,
			Seed:         o.training.Seed,
			ShuffleFirst: o.shuffleFirst,
			NoShuffle:    o.training.NoShuffle,
		}.Epoch(o.epoch)
	default:
		return o.trainingSamples(rank, n)
	}
}

// trainingSamples yields a rank's share of each batch in turn, as gaggle train reads them.
func (o *orderCommand) trainingSamples(rank, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		sequence := o.training.Epoch(o.epoch)
		for offset := 0; offset < n; offset += o.training.BatchSize {
			start, end := sequence.Share(offset, rank, o.ranks)
			for position := start; position < end; position++ {
				sample, _ := sequence.At(position)
				if !yield(sample) {
					return
				}
			}
		}
	}
}
