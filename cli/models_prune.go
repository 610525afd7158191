package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"
)

func (c *modelsCommand) prune() *cobra.Command {
	keep := 3
	cmd := &cobra.Command{
		Use:   "prune --model-dir DIR",
		Short: "Remove old versions, but never the live one or the one that it replaced",
		Long: `Remove old versions, but never the live one or the one that it replaced.
Also remove the weights that finished searches keep, but not their journals.`,
		Example: "  gaggle models prune --keep 5 --model-dir models",
		Args:    arguments(),
		RunE:    c.action(func(ctx context.Context, _ []string) error { return c.runPrune(ctx, keep) }),
	}
	c.registryFlags(cmd, onlyName)
	intFlag(cmd, &keep, "keep", 0, math.MaxInt32, "how many of the newest versions to keep as well")
	return cmd
}

func (c *modelsCommand) runPrune(ctx context.Context, keep int) error {
	name, err := c.chosenName()
	if err != nil {
		return err
	}
	removed, err := c.registry.Prune(ctx, name, keep)
	if err != nil {
		return err
	}
	if removed == nil {
		removed = []int{} // [] in JSON, and not null
	}
	kept, err := c.registry.Versions(name)
	if err != nil {
		return err
	}
	result := fields{"name": name, "removed": removed, "kept": kept}
	return c.print(result, "Removed %s of %s, and kept %v. Its finished searches keep only their journals.",
		count(len(removed), "version"), name, kept)
}
