package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"
)

func (c *modelsCommand) promote() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "promote VERSION --model-dir DIR",
		Short:   "Make a stored version live",
		Example: "  gaggle models promote 2 --model-dir models",
		Args:    arguments("VERSION"),
		RunE:    c.action(c.runPromote),
	}
	c.registryFlags(cmd, onlyName)
	return cmd
}

func (c *modelsCommand) runPromote(ctx context.Context, args []string) error {
	version, err := parseInt(args[0], 1, math.MaxInt32)
	if err != nil {
		return usagef("VERSION is %q: %w", args[0], err)
	}
	name, err := c.chosenName()
	if err != nil {
		return err
	}
	if err := c.registry.Promote(ctx, name, version); err != nil {
		return err
	}
	return c.printState(name, version, true)
}

func (c *modelsCommand) rollback() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback --model-dir DIR",
		Short: "Make live again the version that the live one replaced",
		Long: `Make live again the version that the live one replaced.
No search brings back the version that is rolled back, or a copy of it: only promote does.`,
		Example: "  gaggle models rollback --model-dir models",
		Args:    arguments(),
		RunE:    c.action(c.runRollback),
	}
	c.registryFlags(cmd, onlyName)
	return cmd
}

func (c *modelsCommand) runRollback(ctx context.Context, _ []string) error {
	name, err := c.chosenName()
	if err != nil {
		return err
	}
	version, err := c.registry.Rollback(ctx, name)
	if err != nil {
		return err
	}
	return c.printState(name, version, true)
}
