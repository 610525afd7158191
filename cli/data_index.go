package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

func (c *dataCommand) index() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "index TAR… -o FILE",
		Short:   "Write a wids index of tar shards, with their checksums and the number of classes",
		Example: "  gaggle data index 'shards/part-{000..127}.tar' -o shards/index.json",
		Args:    arguments("TAR…"),
		RunE:    c.action(c.runIndex),
	}
	c.outFlag(cmd, "FILE", "the index to write")
	c.sourceFlags(cmd)
	return cmd
}

func (c *dataCommand) runIndex(ctx context.Context, tars []string) error {
	d, err := source.WriteIndex(ctx, c.out, tars, c.sourceConfig(trainingImages))
	if err != nil {
		return err
	}
	defer d.Close()
	samples := d.Len()

	c.display.Clear()
	c.describeData(ctx, asData, d)
	hasPassword := func(url string) bool { return remote.WithoutPassword(url) != url }
	hasQuery := func(url string) bool { return remote.Redact(url) != remote.WithoutPassword(url) }
	if slices.ContainsFunc(tars, hasPassword) {
		c.display.Printf("%s holds no password: give that in GAGGLE_CREDENTIALS, as https://USER:PASSWORD@HOST.", c.out)
	}
	if slices.ContainsFunc(tars, hasQuery) {
		c.display.Printf("warning: %s holds the URLs with their queries: keep it private", c.out)
	}
	return c.print(fields{"index": c.out, "samples": samples}, "Indexed %s in %s.", count(samples, "sample"), c.out)
}
