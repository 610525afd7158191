package cli

// This file has the form of gaggle tune whose trials are runs of the user's command.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tune"
)

// searchCommand searches for the best settings of the user's command, and prints them.
func (t *tuneCommand) searchCommand(ctx context.Context) error {
	if err := t.checkCommandFlags(); err != nil {
		return err
	}
	t.warnOfTypo()

	study := t.study
	table := newTrialTable(t.display, study.Trials, study.Metric, "step", study.Minimize)
	study.Observe = table.observe
	study.Key = shellJoin(t.command.Args)
	best, searchErr := study.RunCommand(ctx, t.command)
	table.close()

	// The trials that ended are written down even if the search failed or was interrupted.
	var csvErr error
	if len(best.Trials) > 0 {
		csvFile := cmp.Or(t.csvFile, filepath.Join(study.Dir, "results.csv"))
		csvErr = atomicfile.Write(csvFile, best.WriteCSV)
	}
	if searchErr != nil {
		return t.withPatternAdvice(searchErr)
	}
	if csvErr != nil {
		return csvErr
	}
	return t.printBest(best)
}

// checkCommandFlags refuses the flags of a search on data, and requires those of a search of a command.
func (t *tuneCommand) checkCommandFlags() error {
	program := t.command.Args[0]
	misplaced := ""
	t.cmd.Flags().Visit(func(f *pflag.Flag) {
		if t.dataOnly[f.Name] {
			misplaced = f.Name
		}
	})
	if misplaced != "" {
		return usagef("--%s is for a search on --data, and not for the command %q", misplaced, program)
	}
	var missing []string
	for _, name := range []string{"space", "metric", "mode", "out"} {
		if !t.cmd.Flags().Changed(name) {
			missing = append(missing, "--"+name)
		}
	}
	if missing != nil {
		return usagef("tuning the command %q needs %s", program, strings.Join(missing, ", "))
	}
	if first, _, spaced := strings.Cut(program, " "); spaced && isProgram(first) && !isProgram(program) {
		return usagef("no shell reads the command: take the quotes off %q, or put sh -c before it", program)
	}
	return nil
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// mentions reports whether the command has {name} in an argument.
func (t *tuneCommand) mentions(name string) bool {
	return slices.ContainsFunc(t.command.Args, func(arg string) bool { return strings.Contains(arg, "{"+name+"}") })
}

// unmentionedSettings returns the settings that have no placeholder. A trial gets them only through GAGGLE_CONFIG.
func (t *tuneCommand) unmentionedSettings() []string {
	if t.mentions("args") && !slices.Contains(t.settingNames, "args") {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.settingNames), t.mentions)
}

// placeholder captures the name in {name}, but not in a shell's ${name}.
var placeholder = regexp.MustCompile(`(?:^|[^$])\{([A-Za-z_][\w.-]*)\}`)

// warnOfTypo warns if the command has a placeholder that names no setting, and also a setting has no placeholder.
// Either alone may be meant, but together they suggest a misspelling.
func (t *tuneCommand) warnOfTypo() {
	unmentioned := t.unmentionedSettings()
	if len(unmentioned) == 0 {
		return
	}
	known := append([]string{"trial", "trial_dir", "epochs"}, t.settingNames...)
	line := strings.Join(t.command.Args, " ")
	for _, match := range placeholder.FindAllStringSubmatch(line, -1) {
		if name := match[1]; !slices.Contains(known, name) {
			t.display.Printf("warning: the space has no %q, and the command has no {%s}",
				name, strings.Join(unmentioned, "} or {"))
			return
		}
	}
}

// printBest prints the best trial, with a command that runs it again in a folder named best.
func (t *tuneCommand) printBest(best tune.Result[fields]) error {
	failed := 0
	for _, trial := range best.Trials {
		if trial.State == tune.Failed {
			failed++
		}
	}
	dir := filepath.Join(t.study.Dir, filepath.Base(best.Dir)) // under --out as the user wrote it
	rerun := t.command.Expand(best.Status, "best", min(t.study.Steps, t.job.Epochs))
	if t.json {
		return t.print(fields{
			"trial":      best.Trial,
			"config":     best.Config,
			"score":      best.Score,
			"step":       best.BestStep,
			"trials":     len(best.Trials),
			"failed":     failed,
			"dir":        dir,
			"command":    rerun,
			"front":      t.frontFields(best.Front),
			"importance": tune.Importance(best.Trials),
		}, "")
	}

	config, err := json.Marshal(best.Config)
	if err != nil {
		return err
	}
	line := shellJoin(rerun)
	if len(t.unmentionedSettings()) > 0 {
		line = "GAGGLE_CONFIG=" + shellQuote(string(config)) + " " + line
	}
	if t.mentions("trial_dir") {
		line = "mkdir -p best && " + line
	}

	if err := t.printTradeOffs(best); err != nil {
		return err
	}
	err = t.print(nil, "Best of %s (%d failed): trial %d, with %s %.6g at step %d. Its folder is %s.",
		count(len(best.Trials), "trial"), failed, best.Trial, t.study.Metric, best.Score, best.BestStep, dir)
	if err != nil {
		return err
	}
	if err := t.print(nil, "Settings: %s", config); err != nil {
		return err
	}
	_, err = fmt.Fprintln(t.stdout, "Command: ", pastable(line)) // print would make spaces of its newlines
	return err
}
