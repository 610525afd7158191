package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/retrain"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tune"
)

// A tuning holds the flags of tune, which has two forms.
type tuning struct {
	*app
	study                     tune.Study[fields]
	command                   tune.Command
	asha                      tune.ASHA
	space, csv, workingDir    string
	settings                  []string // the names in the space
	mode, searcher, scheduler string
	on                        string
	slurm                     []string
	smoke                     bool

	// These are for a search on data.
	job           retrain.Job
	data, trialOf string
	day           int
	scratch       bool
}

func (a *app) tune() *cobra.Command {
	t := &tuning{
		app: a, study: tune.Study[fields]{Retries: 1, Keep: 3}, job: retrain.Job{Recipe: recipe.Default(10)}, asha: tune.ASHA{Grace: 1, Factor: 2},
		searcher: "random", scheduler: "asha", on: "local",
	}
	cmd := &cobra.Command{
		Use:   "tune --data D --model-dir DIR | --space FILE --metric NAME --mode max|min --out DIR -- COMMAND…",
		Short: "Search for the best settings of a built-in model or of any program",
		Long: `Search for the best settings, and stop poor trials early. If it is interrupted, the same command resumes it.

With a COMMAND, each trial is a run of it. In its arguments each setting's {name} is replaced, and so are {trial},
{trial_dir} and {epochs}. It reports a step by printing a line of JSON that holds the metric: {"accuracy": 0.91}.
A space is JSON or YAML, such as {"lr": {"loguniform": [1e-4, 0.1]}, "batch": {"choice": [16, 32]}}.

With --data, each trial trains a built-in model, and the winner is stored as a new version. It goes live unless it is
worse than the live one. One row in five is kept for validation, for good. The search draws --batch-size, --lr and
--momentum, with --layer-size for convnet and --weight-decay for a ResNet. Giving one of those flags fixes that
setting, --space replaces them all, and the other flags of gaggle train apply to every trial.`,
		Example: `  gaggle tune --space space.yaml --metric accuracy --mode max --out search -- python train.py --lr {lr}
  gaggle tune --data sample --model-dir models --day 0 --from-scratch
  gaggle tune --data sample --model-dir models --day 1 --from-existing
  gaggle tune --data photos --model-dir models --init resnet18.pth --epochs 3 --on slurm`,
	}
	t.retrainFlags(cmd)
	forData := map[string]bool{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { forData[f.Name] = f.Name != "epochs" && f.Name != "seed" })
	t.searchFlags(cmd)
	cmd.Flags().SetInterspersed(false) // a command's own flags are not ours, even without --
	cmd.RunE = a.action(func(ctx context.Context, args []string) (err error) {
		if err = t.check(cmd, args); err != nil {
			return err
		}
		if len(args) > 0 {
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if forData[f.Name] {
					err = usagef("--%s is for a search on --data, and not for the command %q", f.Name, args[0])
				}
			})
			if err == nil {
				err = t.runCommand(ctx)
			}
		} else if err = t.checkRetrain(cmd); err == nil {
			err = t.runRetrain(ctx)
		}
		if err != nil && ctx.Err() != nil {
			return savedError{errors.New("interrupted: the finished trials are saved, and the same command resumes the search")}
		}
		return err
	})
	return cmd
}

func (t *tuning) searchFlags(cmd *cobra.Command) {
	s, f := &t.study, cmd.Flags()
	pathFlag(cmd, &t.space, "space", "FILE", "the settings to draw, in JSON or YAML")
	f.StringVar(&s.Metric, "metric", "", "the `NAME` of the score in the command's reports")
	choiceFlag(cmd, &t.mode, "mode", "whether to seek the greatest score or the least", "max", "min")
	pathFlag(cmd, &s.Dir, "out", "DIR", "the search's folder (with --data, by default one under .searches in the registry)")
	pathFlag(cmd, &t.csv, "csv", "FILE", "where to write a line for each trial (for a command, by default results.csv in --out)")
	intFlag(cmd, &s.Trials, "trials", 1, 10_000_000, "settings to try, in all (default 8, or the size of the grid)")
	f.Lookup("epochs").Usage = "the most steps of a trial; a command with no {epochs} has no limit unless it is given"
	f.Lookup("seed").Usage = "fixes each trial's settings, and a built-in model's first weights and order of samples"
	choiceFlag(cmd, &t.searcher, "searcher", "how to choose settings; grid tries every combination of the choices", "random", "grid", "tpe")
	choiceFlag(cmd, &t.scheduler, "scheduler", "how to stop poor trials", "asha", "none")
	intFlag(cmd, &t.asha.Grace, "grace", 1, 1<<30, "the first step at which asha may stop a trial")
	rateFlag(cmd, &t.asha.Factor, "reduction-factor", "asha lets one in this many go on, at steps this many times apart")
	f.BoolVar(&s.Repeatable, "repeatable", false, "judge a trial only against lower-numbered ones, so that the winner is the same at any --parallel")
	f.BoolVar(&t.smoke, "smoke-test", false, "run one trial of one epoch")
	intFlag(cmd, &s.Parallel, "parallel", 0, 1<<12, "trials at once (default as many as fit, or 1 for a ResNet)")
	intFlag(cmd, &s.Retries, "retries", 0, 1<<10, "how often a command that fails is run again")
	intFlag(cmd, &s.Keep, "keep", 0, 1<<30, "how many of the best trials keep their folders; 0 means all")
	durationFlag(cmd, &s.Timeout, "timeout", "end a trial that runs longer than this, such as 30m (default never)")
	durationFlag(cmd, &s.Budget, "budget", "end the search after this long, with the best so far (default never)")
	rateFlag(cmd, &t.command.CPUs, "cpus", "cores for each trial")
	rateFlag(cmd, &t.command.GPUs, "gpus", "GPUs for each trial; two at 0.5 share one")
	choiceFlag(cmd, &t.on, "on", "where trials run", "local", "slurm", "ray")
	for _, name := range []string{"partition", "account", "mem", "time"} {
		f.Func(name, "the `VALUE` of Slurm's --"+name+" for each trial", func(value string) error { t.slurm = append(t.slurm, "--"+name+"="+value); return nil })
	}
	f.Func("slurm", "any other `OPTION` of srun's, as in --slurm=--qos=short; it may be repeated", func(value string) error { t.slurm = append(t.slurm, value); return nil })
	pathFlag(cmd, &t.workingDir, "working-dir", "DIR", "a folder to upload to Ray, in which the trials run")
}

// check completes the study and the command, as far as the two forms agree.
func (t *tuning) check(cmd *cobra.Command, args []string) (err error) {
	s := &t.study
	switch {
	case t.slurm != nil && t.on != "slurm":
		return usagef("%s needs --on slurm", t.slurm[0])
	case t.workingDir != "" && (t.on != "ray" || len(args) == 0):
		return usagef("--working-dir needs --on ray, and a command")
	case s.Repeatable && t.searcher == "tpe":
		return usagef("--repeatable needs --searcher random or grid, since TPE's settings depend on which trials have ended")
	case t.asha.Factor < 1.01:
		return usagef("--reduction-factor must be at least 1.01")
	case t.on == "slurm":
		t.command.On = tune.Slurm{Options: t.slurm}
	case t.on == "ray":
		t.command.On = tune.Ray{WorkingDir: t.workingDir}
	case len(args) == 0 && t.command.CPUs+t.command.GPUs > 0: // which only processes of their own can be given
		t.command.On = tune.Local{}
	}
	t.command.Args, t.command.Notice = args, func(text string) { t.display.Printf("%s", text) }
	s.Minimize, s.Seed, s.Steps = t.mode == "min", t.job.Seed, t.job.Epochs
	if t.searcher != "random" {
		s.Searcher = tune.Searcher(t.searcher)
	}
	cells := 1
	if t.space != "" {
		if s.Space, err = tune.ReadSpace(t.space); err != nil {
			return err
		}
		probe := *s
		probe.Space = func(d *tune.Draw) fields { t.settings = slices.Sorted(maps.Keys(s.Space(d))); return nil }
		cells, _ = probe.Cells() // ReadSpace has checked it
	}
	if len(args) > 0 && !cmd.Flags().Changed("epochs") && (!t.mentions("epochs") || slices.Contains(t.settings, "epochs")) {
		s.Steps = 1 << 30
	}
	if t.smoke {
		s.Trials, s.Steps, t.job.Epochs = 1, 1, 1
	}
	if t.asha.Max, t.asha.Grace = s.Steps, min(t.asha.Grace, s.Steps); t.scheduler == "asha" {
		s.Scheduler = t.asha
	}
	if cells > 1 && s.Trials == 0 {
		s.Trials = cells
	} else if s.Trials = cmp.Or(s.Trials, 8); s.Trials < cells && !t.smoke {
		t.display.Printf("warning: the grid has %d combinations, and there are only %d trials", cells, s.Trials)
	}
	return nil
}

// mentions reports whether the command has {name} in an argument.
func (t *tuning) mentions(name string) bool {
	return slices.ContainsFunc(t.command.Args, func(arg string) bool { return strings.Contains(arg, "{"+name+"}") })
}

var placeholder = regexp.MustCompile(`(?:^|[^$])\{([A-Za-z_][\w.-]*)\}`) // but not a shell's ${name}

// warnOfTypos names a word in braces that will pass through, though a setting is left over for it.
func (t *tuning) warnOfTypos(unused []string) {
	known := append([]string{"trial", "trial_dir", "epochs"}, t.settings...)
	for _, match := range placeholder.FindAllStringSubmatch(strings.Join(t.command.Args, " "), -1) {
		if len(unused) > 0 && !slices.Contains(known, match[1]) {
			t.display.Printf("warning: the space has no %q, and the command has no {%s}", match[1], strings.Join(unused, "} or {"))
			return
		}
	}
}

func (t *tuning) runCommand(ctx context.Context) error {
	s := t.study
	if t.space == "" || s.Metric == "" || t.mode == "" || s.Dir == "" {
		return usagef("tuning the command %q needs --space, --metric, --mode and --out", t.command.Args[0])
	}
	unused := slices.DeleteFunc(slices.Clone(t.settings), t.mentions)
	t.warnOfTypos(unused)
	table := newTrialTable(t.display, s.Trials, s.Metric, "step", s.Minimize)
	s.Observe, s.Key = table.observe, shellLine(t.command.Args)
	best, err := s.RunCommand(ctx, t.command)
	if table.close(); len(best.Trials) > 0 {
		err = cmp.Or(err, atomicfile.Write(cmp.Or(t.csv, filepath.Join(s.Dir, "results.csv")), best.WriteCSV))
	}
	if err != nil {
		return err
	}
	failed := 0
	for _, trial := range best.Trials {
		if trial.State == tune.Failed {
			failed++
		}
	}
	dir := filepath.Join(s.Dir, filepath.Base(best.Dir))
	config, _ := json.Marshal(best.Config) // the journal has
	again := t.command.Expand(best.Status, "best", min(s.Steps, t.job.Epochs))
	result := fields{"trial": best.Trial, "config": best.Config, "score": best.Score, "step": best.BestStep, "trials": len(best.Trials), "failed": failed, "dir": dir, "command": again}
	if t.json {
		return t.print(result, "")
	}
	line := shellLine(again)
	if len(unused) > 0 {
		line = "GAGGLE_CONFIG=" + shellWord(string(config)) + " " + line
	}
	if t.mentions("trial_dir") {
		line = "mkdir -p best && " + line
	}
	return errors.Join(
		t.print(nil, "Best of %s (%d failed): trial %d, with %s %.6g at step %d. Its folder is %s.", count(len(best.Trials), "trial"), failed, best.Trial, s.Metric, best.Score, best.BestStep, dir),
		t.print(nil, "Settings: %s", config), t.print(nil, "Command:  %s", line))
}
