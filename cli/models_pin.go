package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (c *modelsCommand) pin() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin --model-dir DIR",
		Short: "Hold the live version until unpin",
		Long: `Hold the live version until unpin. Searches and imports still store new versions, but none goes live.
Only promote and rollback change it, and they leave the name pinned.`,
		Example: "  gaggle models pin --model-dir models",
		Args:    arguments(),
		RunE:    c.action(func(ctx context.Context, _ []string) error { return c.runPin(ctx, true) }),
	}
	c.registryFlags(cmd, onlyName)
	return cmd
}

func (c *modelsCommand) unpin() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unpin --model-dir DIR",
		Short:   "Let the next search or import replace the live version again",
		Example: "  gaggle models unpin --model-dir models",
		Args:    arguments(),
		RunE:    c.action(func(ctx context.Context, _ []string) error { return c.runPin(ctx, false) }),
	}
	c.registryFlags(cmd, onlyName)
	return cmd
}

func (c *modelsCommand) runPin(ctx context.Context, pinned bool) error {
	name, err := c.chosenName()
	if err != nil {
		return err
	}
	change, state := c.registry.Unpin, "live, and not pinned"
	if pinned {
		change, state = c.registry.Pin, "live, and pinned until gaggle models unpin"
	}
	version, err := change(ctx, name)
	if err != nil {
		return err
	}
	result := fields{"name": name, "version": version, "pinned": pinned}
	return c.print(result, "Version %d of %s is %s.", version, name, state)
}
