package cli

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

func (c *dataCommand) pack() *cobra.Command {
	var config wds.WriterConfig
	var order source.PackConfig
	var appends bool
	cmd := &cobra.Command{
		Use:   "pack D --out DIR",
		Short: "Shuffle a dataset into tar shards, with an index",
		Long: `Shuffle a dataset into tar shards, which webdataset reads too, and write DIR/index.json.

If DIR has an index already, the samples are appended: the old rows keep their numbers, and classes match by name.`,
		Example: "  gaggle data pack photos --out shards",
		Args:    arguments("D"),
		RunE: c.onSource(func(ctx context.Context, d *source.Dataset) error {
			config.Fields = c.sources.Fields
			w, err := wds.Create(c.out, config)
			if err != nil {
				return err
			}
			before := w.Len()
			if before > 0 && !appends {
				err = fmt.Errorf("%s holds %s already", c.out, count(before, "sample"))
			} else {
				err = d.Pack(ctx, w, order)
			}
			if err != nil {
				w.Abort()
				return err
			}
			total, index := w.Len(), filepath.Join(c.out, "index.json")
			if err := w.Close(); err != nil {
				return err
			}
			c.display.Show("")
			result := fields{"index": index, "samples": total, "added": total - before}
			if before > 0 {
				return c.print(result, "Appended %s to the %d of %s.", count(total-before, "sample"), before, index)
			}
			return c.print(result, "Packed %s: the dataset is %s.", count(total, "sample"), index)
		}),
	}
	c.outFlag(cmd, "DIR", "the folder of the shards")
	intFlag(cmd, &config.MaxSamples, "shard-samples", 1, math.MaxInt32, "the most samples in a shard (default 10000)")
	sizeFlag(cmd, &config.MaxBytes, "shard-size", "the most bytes in a shard (default 256MiB)")
	cmd.Flags().Uint64Var(&order.Seed, "seed", 0, "fixes the order")
	cmd.Flags().BoolVar(&order.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	cmd.Flags().BoolVar(&appends, "append", true, "append to a dataset that is there; --append=false refuses to")
	return c.withFlags(cmd)
}

func (c *dataCommand) index() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "index TAR… -o FILE",
		Short:   "Write a wids index of tar shards, with their checksums and the number of classes",
		Example: "  gaggle data index 'shards/part-{000..127}.tar' -o shards/index.json",
		Args:    arguments("TAR…"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			samples, err := wds.WriteIndex(ctx, c.out, args, c.sourceConfig(trainingImages).Shards, c.sources.Fields)
			if err != nil {
				return err
			}
			c.display.Show("")
			if slices.ContainsFunc(args, func(arg string) bool { return remote.Redact(arg) != arg }) {
				c.display.Printf("warning: %s holds the URLs with their passwords or queries: keep it private", c.out)
			}
			return c.print(fields{"index": c.out, "samples": samples}, "Indexed %s in %s.", count(samples, "sample"), c.out)
		}),
	}
	c.outFlag(cmd, "FILE", "the index to write")
	c.sourceFlags(cmd)
	return cmd
}
