package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/registry"
)

func (c *modelsCommand) push() *cobra.Command {
	var config registry.PushConfig
	cmd := &cobra.Command{
		Use:   "push URL --model-dir DIR",
		Short: "Copy a model's versions to S3, for servers to follow",
		Long: `Copy a model's versions, pin and rollbacks to s3://BUCKET/FOLDER, which gaggle serve --model-dir follows.
Only missing files are copied, and what is live changes last, so a push may be killed, or race another.`,
		Example: "  gaggle models push s3://bucket/models --model-dir models",
		Args:    arguments("URL"),
		RunE:    c.action(func(ctx context.Context, args []string) error { return c.runPush(ctx, args[0], config) }),
	}
	c.registryFlags(cmd, onlyName)
	cmd.Flags().BoolVar(&config.Force, "force", false,
		"replace what another registry, or a later copy of this one, has pushed under the name")
	return cmd
}

func (c *modelsCommand) runPush(ctx context.Context, url string, config registry.PushConfig) error {
	if _, err := registryNames(c.registry); err != nil {
		return err
	}
	name, err := c.chosenName()
	if err != nil {
		return err
	}
	pushed, err := c.registry.Push(ctx, name, url, config)
	if errors.Is(err, registry.ErrDiverged) {
		return fmt.Errorf("%w; --force would replace what is there", err)
	}
	if err != nil {
		return err
	}
	result := fields{"name": name, "version": pushed.Version, "files": pushed.Files, "bytes": pushed.Bytes}
	return c.print(result, "Copied %s. Version %d of %s is live at %s.",
		count(pushed.Files, "file"), pushed.Version, name, url)
}
