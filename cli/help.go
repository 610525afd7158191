package cli

// This file has the help of the commands whose flags are too many for one list.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A flagGroup is a heading of the help, with the names of its flags in the order in which they are shown.
type flagGroup struct{ title, names string }

var trainFlagGroups = slices.Concat([]flagGroup{
	{"Flags", "data val out model init head-only epochs batch-size lr seed json help"},
	{"Checkpoints and progress", "max-steps checkpoint-every checkpoint-interval log-every"},
	{"The model and its loss", "classes freeze rename layer-size balance label-smoothing sync-batch-norm"},
	{"The optimizer", "optimizer head-lr momentum nesterov weight-decay decay betas eps clip"},
}, recipeFlagGroups, []flagGroup{
	{"HDF5 files", "image-key label-key val-image-key val-label-key"},
})

var tuneFlagGroups = slices.Concat([]flagGroup{
	{"Flags", "space trials epochs parallel out json help"},
	{"Tuning a command", "metric mode pattern"},
	{"Tuning a classifier", "data model-dir name model init head-only from-scratch from-existing replay day"},
	{"Choosing and stopping trials",
		"searcher start seed scheduler grace reduction-factor repeatable timeout budget smoke-test"},
	{"Failures and results", "retries retry-failed keep csv"},
	{"Where trials run", "on cpus gpus partition account mem time slurm working-dir"},
	{"Publishing the classifier (this and all below need --data)", "val min-recall margin force quantize"},
	{"Settings that are drawn unless they are given", "batch-size lr head-lr momentum weight-decay layer-size"},
	{"The model and its loss", "classes freeze rename balance label-smoothing"},
	{"The optimizer", "optimizer nesterov decay betas eps clip"},
}, recipeFlagGroups, []flagGroup{
	{"HDF5 files", "image-key label-key"},
})

// recipeFlagGroups are the same in train and tune.
var recipeFlagGroups = []flagGroup{
	{"The learning rate's schedule", "schedule warmup-steps step-every gamma lr-floor"},
	{"Images", "image-size resize mean std augment no-augment crop-scale crop-ratio no-flip"},
	{"Speed and memory", "device threads workers accumulate"},
	{"Reading data", "split image-field label-field max-skips no-shuffle lanes cache-size allow-pipe"},
}

// groupFlags gives cmd a help that lists its flags in groups.
// On a terminal it fits the width. Elsewhere each flag keeps to one line, for grep.
func (a *app) groupFlags(cmd *cobra.Command, groups []flagGroup) {
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		width := 0
		if a.display.IsTerminal() {
			width = min(max(a.display.Width(), 60), 120)
		}
		_, _ = fmt.Fprint(cmd.OutOrStdout(), groupedHelp(cmd, groups, width)) // cobra's help returns no error
	})
}

// groupedHelp returns the help of cmd, in lines of at most width columns unless that is 0.
func groupedHelp(cmd *cobra.Command, groups []flagGroup, width int) string {
	var help strings.Builder
	for paragraph := range strings.SplitSeq(cmd.Long, "\n\n") {
		if width > 0 {
			paragraph = wrapWords(paragraph, width, "\n")
		}
		help.WriteString(paragraph + "\n\n")
	}
	help.WriteString("Usage:\n")
	for form := range strings.SplitSeq(strings.TrimPrefix(cmd.Use, cmd.Name()+" "), " | ") {
		help.WriteString(wrapCommand(cmd.CommandPath()+" [flags] "+form, width))
	}
	help.WriteString("\nExamples:\n")
	for example := range strings.Lines(cmd.Example) {
		help.WriteString(wrapCommand(strings.TrimSpace(example), width))
	}

	for _, group := range groups {
		flags := pflag.NewFlagSet(group.title, pflag.ContinueOnError)
		flags.SortFlags = false
		for name := range strings.FieldsSeq(group.names) {
			flags.AddFlag(cmd.Flag(name))
		}
		fmt.Fprintf(&help, "\n%s:\n%s", group.title, flags.FlagUsagesWrapped(width))
	}
	return help.String()
}

// wrapCommand returns an indented command, which a shell still reads as one if it takes several lines.
func wrapCommand(command string, width int) string {
	if width > 0 && ansi.StringWidth(command)+len("  ") > width {
		command = wrapWords(command, width-len(`     \`), " \\\n    ")
	}
	return "  " + command + "\n"
}

// wrapWords fills lines of at most width columns, and joins them. It breaks only at spaces, so flags stay whole.
func wrapWords(text string, width int, lineBreak string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && ansi.StringWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, lineBreak)
}
