package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"
)

func (c *modelsCommand) prune() *cobra.Command {
	keep := 3
	cmd := c.withFlags(onlyName, &cobra.Command{
		Use:     "prune --model-dir DIR",
		Short:   "Remove old versions, but never the live one or the one that it replaced",
		Example: "  gaggle models prune --keep 5 --model-dir models",
		Args:    arguments(),
		RunE: c.action(func(ctx context.Context, _ []string) error {
			name := c.chosenName()
			removed, err := c.Prune(ctx, name, keep)
			if err != nil {
				return err
			}
			left, err := c.Versions(name)
			if err != nil {
				return err
			}
			return c.print(fields{"name": name, "removed": append([]int{}, removed...), "kept": left}, "Removed %s of %s, and kept %v.", count(len(removed), "version"), name, left)
		}),
	})
	intFlag(cmd, &keep, "keep", 0, math.MaxInt32, "how many of the newest versions to keep as well")
	return cmd
}
