package cli

import (
	"context"
	"math"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
)

// packCommand holds the flags of gaggle data pack.
type packCommand struct {
	*dataCommand
	shards    wds.WriterConfig
	shuffling source.PackConfig
	mayAppend bool
}

func (c *dataCommand) pack() *cobra.Command {
	p := &packCommand{dataCommand: c}
	cmd := &cobra.Command{
		Use:   "pack D --out DIR",
		Short: "Shuffle a dataset into tar shards, with an index",
		Long: `Shuffle a dataset into tar shards, which webdataset reads too, and write DIR/index.json.

If DIR has an index already, the samples are appended: the old rows keep their numbers, and classes match by name.`,
		Example: "  gaggle data pack photos --out shards",
		Args:    arguments("D"),
		RunE:    c.datasetAction(p.run),
	}
	c.outFlag(cmd, "DIR", "the folder of the shards")
	intFlag(cmd, &p.shards.MaxSamples, "shard-samples", 1, math.MaxInt32, "the most samples in a shard (default 10000)")
	sizeFlag(cmd, &p.shards.MaxBytes, "shard-size", "the most bytes in a shard (default 256MiB)")
	cmd.Flags().Uint64Var(&p.shuffling.Seed, "seed", 0, "fixes the order")
	cmd.Flags().BoolVar(&p.shuffling.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	cmd.Flags().BoolVar(&p.mayAppend, "append", true, "append to a dataset that is there; --append=false refuses to")
	c.datasetFlags(cmd)
	return cmd
}

func (p *packCommand) run(ctx context.Context, d *source.Dataset) error {
	if d.Kind() == source.Shards { // for other data the flags name columns, which the shards will not have
		p.shards.Fields = p.sources.Fields
	}
	p.shards.NoAppend = !p.mayAppend
	w, err := wds.Create(p.out, p.shards)
	if err != nil {
		return err
	}
	defer w.Abort()
	p.describeData(ctx, asData, d)
	if err := d.Pack(ctx, w, p.shuffling); err != nil {
		return err
	}
	added, err := w.Commit()
	if err != nil {
		return err
	}
	if err := p.report(w.Len(), added); err != nil {
		return err
	}
	return w.Close() // last, since until then the same command finishes this pack, and does not append
}

func (p *packCommand) report(total, added int) error {
	p.display.Clear()
	index := filepath.Join(p.out, "index.json")
	result := fields{"index": index, "samples": total, "added": added}
	if before := total - added; before > 0 {
		return p.print(result, "Appended %s to the %d of %s.", count(added, "sample"), before, index)
	}
	return p.print(result, "Packed %s: the dataset is %s.", count(total, "sample"), index)
}
