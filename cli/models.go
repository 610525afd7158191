package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A modelsCommand is a command on a name in a registry.
type modelsCommand struct {
	*app
	registry.Registry
	name string
}

func (a *app) models() *cobra.Command {
	c := &modelsCommand{app: a}
	return group(&cobra.Command{
		Use:     "models",
		Short:   "List, import, promote and prune the versions in a registry",
		Example: "  gaggle models list --model-dir models",
	}, c.list(), c.importModel(), c.promote(), c.rollback(), c.prune())
}

func (c *modelsCommand) withFlags(defaultName string, cmd *cobra.Command) *cobra.Command {
	registryFlag(cmd, &c.Registry)
	nameFlag(cmd, &c.name, defaultName)
	return cmd
}

func (c *modelsCommand) list() *cobra.Command {
	return c.withFlags("all", &cobra.Command{
		Use:     "list --model-dir DIR",
		Short:   "List the stored versions",
		Example: "  gaggle models list --model-dir models",
		Args:    arguments(),
		RunE: c.action(func(context.Context, []string) error {
			names, err := registryNames(c.Registry)
			if err != nil {
				return err
			}
			if c.name != "" {
				names = []string{c.name}
			} else if len(names) == 0 {
				c.display.Printf("There are no models in %s.", c.Dir)
				return nil
			}
			var rows strings.Builder
			for _, name := range names {
				if err := c.listName(&rows, name); err != nil {
					return err
				}
			}
			if c.json {
				return nil
			}
			w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
			_, err = fmt.Fprint(w, "NAME\tVERSION\tLIVE\tACCURACY\tDAY\tPUBLISHED\tSETTINGS\n", rows.String())
			return cmp.Or(err, w.Flush())
		}),
	})
}

// registryNames returns the names in a registry. It refuses a folder that is easily taken for an empty one.
func registryNames(r registry.Registry) ([]string, error) {
	names, err := r.Names()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the registry %s does not exist: gaggle tune or gaggle models import makes it", r.Dir)
	case err != nil || len(names) > 0:
		return names, err
	case isName(r.Dir):
		return nil, fmt.Errorf("%s is one name in a registry: give --model-dir the folder above it", r.Dir)
	}
	if _, err := models.ReadInfo(r.Dir); err == nil {
		return nil, fmt.Errorf("%s is a model folder, not a registry: gaggle models import puts it in one", r.Dir)
	}
	return nil, nil
}

// isName reports whether dir is the folder of a name in a registry.
func isName(dir string) bool {
	dir, _ = filepath.Abs(dir)
	_, err := registry.Registry{Dir: filepath.Dir(dir)}.Live(filepath.Base(dir))
	return err == nil
}

func (c *modelsCommand) listName(rows *strings.Builder, name string) error {
	versions, err := c.Versions(name)
	if err != nil {
		return err
	} else if len(versions) == 0 {
		return fmt.Errorf("there is no model named %s in %s", name, c.Dir)
	}
	live, err := c.Live(name)
	if err != nil && !errors.Is(err, registry.ErrNoLive) {
		return err
	}
	for _, v := range versions {
		line := fields{"name": name, "version": v, "live": v == live}
		mark, accuracy, day, published, notes := "", "-", "-", "-", ""
		if v == live {
			mark = "live"
		}
		if info, err := models.ReadInfo(c.Path(name, v)); err != nil {
			line["error"], notes = err.Error(), err.Error()
		} else {
			line["accuracy"], line["day"], line["config"], line["published"] = metric(&info, "accuracy"), info.Day, info.Config, info.Published
			published, notes = info.Published.Local().Format(time.DateTime), settingsText(info.Config)
			if x, ok := info.Metrics["accuracy"]; ok {
				accuracy = fmt.Sprintf("%.4f", x)
			}
			if info.Day != nil {
				day = fmt.Sprint(*info.Day)
			}
		}
		fmt.Fprintf(rows, "%s\t%d\t%s\t%s\t%s\t%s\t%s\n", name, v, mark, accuracy, day, published, term.Plain(notes))
		if err := c.print(line, ""); err != nil {
			return err
		}
	}
	return nil
}

// metric returns nil if a model does not record it.
func metric(m *models.Info, name string) any {
	if x, ok := m.Metrics[name]; ok {
		return x
	}
	return nil
}

var onlyName = "the registry's only name, or else " + defaultName

func (c *modelsCommand) promote() *cobra.Command {
	return c.withFlags(onlyName, &cobra.Command{
		Use:     "promote VERSION --model-dir DIR",
		Short:   "Make a stored version live",
		Example: "  gaggle models promote 2 --model-dir models",
		Args:    arguments("VERSION"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			version, err := parseInt(args[0], 1, math.MaxInt32)
			if err != nil {
				return usagef("VERSION is %q: %w", args[0], err)
			}
			if err := c.Promote(ctx, c.chosenName(), version); err != nil {
				return err
			}
			return c.report(version, true)
		}),
	})
}

func (c *modelsCommand) rollback() *cobra.Command {
	return c.withFlags(onlyName, &cobra.Command{
		Use:     "rollback --model-dir DIR",
		Short:   "Make live again the version that the live one replaced",
		Example: "  gaggle models rollback --model-dir models",
		Args:    arguments(),
		RunE: c.action(func(ctx context.Context, _ []string) error {
			version, err := c.Rollback(ctx, c.chosenName())
			if err != nil {
				return err
			}
			return c.report(version, true)
		}),
	})
}

func (c *modelsCommand) chosenName() string {
	if names, _ := c.Names(); c.name == "" && len(names) == 1 {
		return names[0]
	}
	return cmp.Or(c.name, defaultName)
}

func (c *modelsCommand) report(version int, live bool) error {
	state := "live"
	if !live {
		state = "stored, and not live"
	}
	return c.print(fields{"name": c.chosenName(), "version": version, "live": live}, "Version %d of %s is %s.", version, c.chosenName(), state)
}
