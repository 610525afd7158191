package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// dataCommand holds the flags that the subcommands of gaggle data share.
type dataCommand struct {
	*app
	test bool
	out  string
}

func (a *app) data() *cobra.Command {
	c := &dataCommand{app: a}
	cmd := &cobra.Command{
		Use:     "data",
		Short:   "List, check, pack, index and picture datasets",
		Example: "  gaggle data pack photos --out shards\n  gaggle data check shards/index.json",
	}
	return group(cmd, c.list(), c.get(), c.check(), c.pack(), c.index(), c.show(), c.order())
}

// datasetFlags adds the flags that say how to read the argument D.
func (c *dataCommand) datasetFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.test, "test", false, "read the validation split, or else the test one")
	c.sourceFlags(cmd)
}

// outFlag adds a required --out, or -o.
func (c *dataCommand) outFlag(cmd *cobra.Command, kind, usage string) {
	cmd.Flags().VarP(flagValue[string]{p: &c.out, kind: kind, parse: parseOutput}, "out", "o", usage)
	require(cmd, "out")
}

// datasetAction is like action, for a command whose argument is a dataset. The dataset is open while run runs.
func (c *dataCommand) datasetAction(run func(ctx context.Context, d *source.Dataset) error) runFunc {
	return c.action(func(ctx context.Context, args []string) error {
		d, err := c.openData(ctx, args[0], c.test)
		if err != nil {
			return err
		}
		defer d.Close()
		return run(ctx, d)
	})
}

// save writes the file that --out names, or standard output if that is "-".
func (c *dataCommand) save(write func(io.Writer) error) error {
	c.display.Clear()
	if c.out == "-" {
		return write(c.stdout)
	}
	if err := atomicfile.Write(c.out, write); err != nil {
		return err
	}
	return c.print(fields{"file": c.out}, "Saved %s.", c.out)
}
