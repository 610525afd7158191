package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

func (c *dataCommand) check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check D",
		Short: "Decode every sample, list each problem, and count each class",
		Long: `Read and decode every sample, and list each problem by shard and member. The exit status is 1 if there is any.
All splits are read, unless --test or --split picks one.

It also counts each class, and warns of the same picture in two classes or two splits, of images in formats that
cannot be read, and of 16-bit files that use only part of their range. Warnings leave the exit status alone.`,
		Example: "  gaggle data check photos\n  gaggle data check 'shards/part-{000..127}.tar'",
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
	found, err := source.Check(ctx, spec, c.sourceConfig(c.test), func(split string, p wds.Problem) {
		problems++
		printErr = cmp.Or(printErr, c.printProblem(split, p))
	})
	c.display.Clear()
	if err != nil || printErr != nil {
		return errors.Join(err, printErr)
	}

	if c.json {
		err = c.print(findingsFields(found, problems), "")
	} else {
		err = c.printTable(findingsText(found, problems))
	}
	if err == nil && problems > 0 {
		return fmt.Errorf("%s has %s", remote.Redact(spec), count(problems, "problem"))
	}
	return err
}

func (c *dataCommand) printProblem(split string, p wds.Problem) error {
	c.display.Clear()
	line := fields{"shard": p.Shard, "member": p.Member, "problem": p.Text}
	where := p.Shard
	if split != "" {
		line["split"] = split
		where += " (split " + split + ")"
	}
	where = strings.TrimSuffix(where+": "+p.Member, ": ") // a problem of a whole shard has no member
	return c.print(line, "%s: %s", where, p.Text)
}

// findingsFields gives "samples" and "classes" for the split that other commands read, and "problems" for all.
func findingsFields(found *source.Findings, problems int) fields {
	splits, duplicates := []fields{}, []fields{}
	for _, s := range found.Splits {
		classes := []fields{}
		for _, name := range classNames(s) {
			classes = append(classes, fields{"name": name, "samples": s.Classes[name]})
		}
		splits = append(splits, fields{"name": s.Name, "samples": s.Samples, "problems": s.Problems, "classes": classes})
	}
	for _, d := range found.Duplicates {
		duplicates = append(duplicates, fields{
			"files":   []string{d.First.File, d.Again.File},
			"classes": []string{d.First.Class, d.Again.Class},
			"splits":  []string{d.First.Split, d.Again.Split},
		})
	}
	return fields{
		"samples":    splits[0]["samples"],
		"classes":    splits[0]["classes"],
		"problems":   problems,
		"splits":     splits,
		"duplicates": duplicates,
		"warnings":   append([]string{}, found.Warnings...),
	}
}

// findingsText returns a table of the classes, then the warnings, and then the totals. Tabs part the table's cells.
func findingsText(found *source.Findings, problems int) string {
	var text strings.Builder
	writeLine := func(cells ...string) {
		for i := range cells {
			cells[i] = term.Plain(cells[i])
		}
		text.WriteString(strings.Join(cells, "\t") + "\n")
	}
	if names := classNames(found.Splits...); len(names) > 0 {
		heading := []string{"CLASS"}
		for _, s := range found.Splits {
			heading = append(heading, strings.ToUpper(cmp.Or(s.Name, "samples")))
		}
		writeLine(heading...)
		for _, name := range names {
			cells := []string{name}
			for _, s := range found.Splits {
				cells = append(cells, fmt.Sprint(s.Classes[name]))
			}
			writeLine(cells...)
		}
		writeLine()
	}

	for _, d := range found.Duplicates {
		writeLine("warning: " + duplicateText(d))
	}
	for _, warning := range found.Warnings {
		writeLine("warning: " + warning)
	}

	samples, prefix := 0, ""
	for _, s := range found.Splits {
		samples += s.Samples
		if len(found.Splits) > 1 {
			writeLine(fmt.Sprintf("%s: %s, %s.", s.Name, count(s.Samples, "sample"), count(s.Problems, "problem")))
			prefix = "In all: "
		}
	}
	totals := count(samples, "sample") + ", " + count(problems, "problem")
	if warnings := len(found.Duplicates) + len(found.Warnings); warnings > 0 {
		totals += ", " + count(warnings, "warning")
	}
	writeLine(prefix + totals + ".")
	return text.String()
}

func duplicateText(d source.Duplicate) string {
	var where []string
	if d.First.Split != d.Again.Split {
		where = append(where, fmt.Sprintf("two splits (%s, %s)", d.First.Split, d.Again.Split))
	}
	if d.First.Class != d.Again.Class {
		first, again := cmp.Or(d.First.Class, "none"), cmp.Or(d.Again.Class, "none")
		where = append(where, fmt.Sprintf("two classes (%s, %s)", first, again))
	}
	return fmt.Sprintf("the same picture is in %s: %s and %s", strings.Join(where, " and "), d.First.File, d.Again.File)
}

// classNames returns the classes of some splits in order, with 9 before 10.
func classNames(splits ...source.SplitCount) []string {
	all := map[string]int{}
	for _, s := range splits {
		maps.Copy(all, s.Classes)
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(name)
		return n
	}
	return slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(number(a), number(b)), strings.Compare(a, b))
	})
}
