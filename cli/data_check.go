package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

func (c *dataCommand) check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check D",
		Short: "Read and decode every sample, and list each problem",
		Long: "Read and decode every sample, and list each problem by shard and member. " +
			"The exit status is 1 if there is any.",
		Example: "  gaggle data check 'shards/part-{000..127}.tar'",
		Args:    arguments("D"),
		RunE:    c.action(c.runCheck),
	}
	c.datasetFlags(cmd)
	return cmd
}

func (c *dataCommand) runCheck(ctx context.Context, args []string) error {
	spec := args[0]
	problems := 0
	var printErr error
	samples, err := source.Check(ctx, spec, c.sourceConfig(c.test), func(p wds.Problem) {
		problems++
		if err := c.printProblem(p); err != nil {
			printErr = err
		}
	})
	c.display.Clear()
	if err != nil || printErr != nil {
		return errors.Join(err, printErr)
	}

	result := fields{"samples": samples, "problems": problems}
	if err := c.print(result, "%s, %s.", count(samples, "sample"), count(problems, "problem")); err != nil {
		return err
	}
	if problems > 0 {
		return fmt.Errorf("%s has %s", remote.Redact(spec), count(problems, "problem"))
	}
	return nil
}

func (c *dataCommand) printProblem(p wds.Problem) error {
	c.display.Clear()
	where := strings.TrimSuffix(p.Shard+": "+p.Member, ": ") // a problem of a whole shard has no member
	return c.print(fields{"shard": p.Shard, "member": p.Member, "problem": p.Text}, "%s: %s", where, p.Text)
}
