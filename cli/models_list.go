package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

func (c *modelsCommand) list() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list --model-dir DIR",
		Short: "List the stored versions",
		Long: "List the stored versions, and why any was not promoted.\n" +
			"Each one's accuracy is on the validation rows of its own day.",
		Example: "  gaggle models list --model-dir models",
		Args:    arguments(),
		RunE:    c.action(c.runList),
	}
	c.registryFlags(cmd, "all")
	return cmd
}

// runList prints a line of JSON for each version as it is read, or else a table at the end.
func (c *modelsCommand) runList(context.Context, []string) error {
	names, err := registryNames(c.registry)
	if err != nil {
		return err
	}
	if c.name != "" {
		names = []string{c.name}
	}
	if len(names) == 0 {
		c.display.Printf("There are no models in %s.", c.registry.Dir)
		return nil
	}

	var table, reasons strings.Builder
	table.WriteString("NAME\tVERSION\tLIVE\tACCURACY\tDAY\tPUBLISHED\tSETTINGS\n")
	for _, name := range names {
		versions, err := c.readVersions(name)
		if err != nil {
			return err
		}
		for _, v := range versions {
			table.WriteString(v.tableRow())
			reasons.WriteString(v.reasonLines())
			if err := c.print(v.fields(), ""); err != nil {
				return err
			}
		}
	}
	if c.json {
		return nil
	}
	if reasons.Len() > 0 {
		table.WriteString("\n" + reasons.String())
	}
	return c.printTable(table.String())
}

// A storedVersion is a line of the list.
type storedVersion struct {
	name       string
	version    int
	live       bool
	pinned     bool // only the live one can be
	rolledBack bool
	verdict    registry.Verdict
	info       models.Info
	err        error // why info could not be read; such a version is still listed
}

// readVersions describes all versions of a name.
func (c *modelsCommand) readVersions(name string) ([]storedVersion, error) {
	numbers, err := c.registry.Versions(name)
	if err != nil {
		return nil, err
	}
	if len(numbers) == 0 {
		return nil, fmt.Errorf("there is no model named %s in %s", name, c.registry.Dir)
	}
	live, err := c.registry.Live(name)
	if err != nil && !errors.Is(err, registry.ErrNoLive) {
		return nil, err
	}

	holds, err := c.registry.Holds(name)
	if err != nil {
		c.display.Printf("warning: %v", err)
	}

	versions := make([]storedVersion, len(numbers))
	for i, number := range numbers {
		v := storedVersion{name: name, version: number, live: number == live}
		v.pinned = v.live && holds.Pinned
		v.rolledBack = slices.Contains(holds.RolledBack, number)
		v.info, v.err = models.ReadInfo(c.registry.Path(name, number))
		v.verdict, err = c.registry.Verdict(name, number)
		if err != nil {
			c.display.Printf("warning: %v", err)
		}
		versions[i] = v
	}
	return versions, nil
}

func (v storedVersion) fields() fields {
	line := fields{"name": v.name, "version": v.version, "live": v.live}
	line["pinned"], line["rolled_back"] = v.pinned, v.rolledBack
	line["reasons"] = append([]string{}, v.verdict.Reasons...) // [] in JSON, and not null
	if v.verdict.Figures != nil {
		line["figures"] = v.verdict.Figures
	}
	if v.err != nil {
		line["error"] = v.err.Error()
		return line
	}
	line["accuracy"] = storedAccuracy(&v.info)
	line["precision"] = v.info.Precision.String()
	line["day"] = v.info.Day
	line["config"] = v.info.Config
	line["published"] = v.info.Published
	return line
}

// tableRow returns a line with tabs between its cells.
func (v storedVersion) tableRow() string {
	var live string
	switch {
	case v.pinned:
		live = "live, pinned"
	case v.live:
		live = "live"
	case v.rolledBack:
		live = "rolled back"
	}
	accuracy, day, published := "-", "-", "-"
	var notes string
	if v.err != nil {
		notes = v.err.Error()
	} else {
		if x, ok := v.info.Metrics["accuracy"]; ok {
			accuracy = fmt.Sprintf("%.4f", x)
		}
		if v.info.Day != nil {
			day = fmt.Sprint(*v.info.Day)
		}
		published = v.info.Published.Local().Format(time.DateTime)
		notes = settingsText(v.info.Config)
		if v.info.Precision != models.Float32 {
			notes = strings.TrimSpace(fmt.Sprintf("%v %s", v.info.Precision, notes))
		}
	}
	cells := []string{v.name, fmt.Sprint(v.version), live, accuracy, day, published, term.Plain(notes)}
	return strings.Join(cells, "\t") + "\n"
}

// reasonLines says why a version did not go live when it was stored, if it did not.
func (v storedVersion) reasonLines() string {
	if len(v.verdict.Reasons) == 0 {
		return ""
	}
	lines := fmt.Sprintf("Version %d of %s was not promoted when it was stored:\n", v.version, v.name)
	for _, reason := range v.verdict.Reasons {
		lines += "  " + term.Plain(reason) + "\n"
	}
	return lines
}
