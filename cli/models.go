package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/registry"
)

// modelsCommand holds the flags that the subcommands of gaggle models share.
type modelsCommand struct {
	*app
	registry registry.Registry
	name     string // empty unless --name is given
}

func (a *app) models() *cobra.Command {
	c := &modelsCommand{app: a}
	cmd := &cobra.Command{
		Use:     "models",
		Short:   "Show and export models, and keep their versions in a registry",
		Example: "  gaggle models show model.onnx\n  gaggle models list --model-dir models",
	}
	return group(cmd, c.show(), c.export(), c.quantize(), c.list(), c.importModel(),
		c.promote(), c.rollback(), c.pin(), c.unpin(), c.prune(), c.push())
}

// registryFlags adds --model-dir and --name. nameByDefault is only for the help.
func (c *modelsCommand) registryFlags(cmd *cobra.Command, nameByDefault string) {
	registryFlag(cmd, &c.registry)
	nameFlag(cmd, &c.name, nameByDefault)
}

// onlyName describes the default of chosenName.
var onlyName = "the registry's only name, or else " + defaultName

// chosenName returns --name, or the registry's only name, or else the default one.
func (c *modelsCommand) chosenName() (string, error) {
	if c.name != "" {
		return c.name, nil
	}
	names, _ := c.registry.Names() // the command goes on to report a registry that cannot be read
	switch {
	case len(names) == 1:
		return names[0], nil
	case len(names) > 1 && !slices.Contains(names, defaultName):
		return "", fmt.Errorf("%s has several models: choose one of %s with --name", c.registry.Dir, classes.List(names))
	}
	return defaultName, nil
}

// printState prints whether a version is live.
func (c *modelsCommand) printState(name string, version int, live bool) error {
	state := "live"
	if !live {
		state = "stored, and not live"
	}
	result := fields{"name": name, "version": version, "live": live}
	return c.print(result, "Version %d of %s is %s.", version, name, state)
}
