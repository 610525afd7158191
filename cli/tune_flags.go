package cli

import (
	"errors"
	"math"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/internal/night"
)

// searchedFlags are the flags of train whose values a search on data draws, unless they are given.
var searchedFlags = []string{"batch-size", "layer-size", "lr", "momentum", "weight-decay"}

func (t *tuneCommand) addFlags() {
	flags := t.cmd.Flags()
	flags.SetInterspersed(false) // flags after COMMAND are its own, even without --

	t.retrainFlags()
	t.dataOnly = map[string]bool{}
	flags.VisitAll(func(f *pflag.Flag) { t.dataOnly[f.Name] = true })

	// Two of the recipe's flags serve both forms.
	delete(t.dataOnly, "epochs")
	delete(t.dataOnly, "seed")
	flags.Lookup("epochs").Usage = "the most steps of a trial; a command with no {epochs} has no limit unless it is given"
	flags.Lookup("seed").Usage = "fixes each trial's settings, and a built-in model's first weights and order of samples"

	t.studyFlags()
	t.runnerFlags()
	t.groupFlags(t.cmd, tuneFlagGroups)
}

// retrainFlags adds the flags of a search on data.
func (t *tuneCommand) retrainFlags() {
	cmd := t.cmd
	flags := cmd.Flags()
	job := &t.job
	dataFlag(cmd, &t.dataSpec, "data", "the data to search for a model of")
	dataFlag(cmd, &t.valSpec, "val", "a curated set to judge the winner on, whose files are never trained on")
	modelDirFlag(cmd, &job.config.Registry)
	nameFlag(cmd, &job.config.Name, nameByArchitecture+", or an ONNX file's")

	recipeFlags(cmd, &job.Recipe, "those of its threads beyond the first")
	for name, meaning := range map[string]string{
		"batch-size":   "the rows in a step",
		"lr":           "the learning rate",
		"head-lr":      "the last layer's learning rate",
		"momentum":     "sgd's momentum",
		"weight-decay": "the weight decay",
		"layer-size":   "the width of convnet's hidden layer",
	} {
		f := flags.Lookup(name)
		f.Usage = "fix " + meaning
		f.DefValue = ""
	}
	flags.Lookup("threads").Usage = "threads for each trial, which never change the result " +
		"(default 1 for convnet, and else an equal share of the cores)"

	flags.Lookup("head-only").Usage += " (default with --from-existing: as the live model was trained)"

	intFlag(cmd, &t.day, "day", 0, 1<<30,
		"use only the first (30 + 7 × day)% of the rows, as if they arrived daily (default all rows)")
	flags.BoolVar(&t.fromScratch, "from-scratch", false,
		"start from random weights, and train on all rows to date (the default)")
	flags.BoolVar(&job.fromExisting, "from-existing", false,
		"start from the live model, and train on the rows that it has not seen")
	flags.BoolVar(&job.config.Force, "force", false, "make the winner live even if the gate refuses it")
	flags.BoolVar(&job.config.Quantize, "quantize", false,
		"store the winner in int8, which the gate then judges, and keep its float weights to train on from")
	addFlag(cmd, &job.config.MinRecall, "min-recall", "float",
		"the share of each class that the winner must get right to go live", parseShare)
	addFlag(cmd, &job.config.Margin, "margin", "float",
		"how much more accurate than the live model the winner must be to go live, such as 0.01", parseShare)
	addFlag(cmd, &job.config.Replay, "replay", "float", "the share of the rows seen that --from-existing trains on again "+
		"(default 0, for a folder of classes 0.25 or more, and with --head-only 1)", parseOptionalShare)

	flags.StringVar(&t.trialOf, night.TrialFlag, "", "")
	must(flags.MarkHidden(night.TrialFlag))
	t.deviceFlag(cmd)
	t.sourceFlags(cmd)
}

// parseShare parses a number from 0 to 1.
func parseShare(text string) (float64, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(x) || x < 0 || x > 1 {
		return 0, errors.New("expected a number from 0 to 1")
	}
	return x, nil
}

// parseOptionalShare returns a pointer, so that 0 differs from a flag that is not given.
func parseOptionalShare(text string) (*float64, error) {
	x, err := parseShare(text)
	return &x, err
}

// studyFlags adds the flags that say which trials to run, and when to stop them.
func (t *tuneCommand) studyFlags() {
	cmd := t.cmd
	flags := cmd.Flags()
	s := &t.study
	pathFlag(cmd, &t.spaceFile, "space", "FILE", "the settings to draw, in JSON or YAML")
	pathFlag(cmd, &t.startFile, "start", "FILE", "a list of settings to try first, in JSON or YAML")
	t.metricFlags()
	outputFlag(cmd, &s.Dir, "out", "DIR",
		"the search's folder (with --data, by default one under .searches in the registry)")
	outputFlag(cmd, &t.csvFile, "csv", "FILE",
		"where to write a line for each trial (for a command, by default results.csv in --out)")

	intFlag(cmd, &s.Trials, "trials", 1, 10_000_000, "settings to try, in all (default 8 or the grid, after --start)")
	choiceFlag(cmd, &t.searcher, "searcher", "how to choose settings; grid tries every combination of the choices",
		"random", "grid", "tpe")
	choiceFlag(cmd, &t.scheduler, "scheduler", "how to stop poor trials", "asha", "none")
	intFlag(cmd, &t.asha.Grace, "grace", 1, 1<<30, "the first step at which asha may stop a trial")
	floatFlag(cmd, &t.asha.Factor, "reduction-factor", "asha lets one in this many go on, at steps this many times apart")
	flags.BoolVar(&s.Repeatable, "repeatable", false,
		"judge a trial only against lower-numbered ones, so that the winner is the same at any --parallel")
	flags.BoolVar(&t.smokeTest, "smoke-test", false, "run one trial of one epoch")

	intFlag(cmd, &s.Parallel, "parallel", 0, 1<<12, "trials at once (default as many as fit, or 1 for a ResNet)")
	intFlag(cmd, &s.Retries, "retries", 0, 1<<10, "how often a command that fails is run again")
	flags.BoolVar(&s.RetryFailed, "retry-failed", false, "run failed trials again, with the same settings")
	intFlag(cmd, &s.Keep, "keep", 0, 1<<30, "how many of the best trials keep their folders; 0 means all")
	durationFlag(cmd, &s.Timeout, "timeout", "end a trial that runs longer than this, such as 30m (default never)")
	durationFlag(cmd, &s.Budget, "budget", "end the search after this long, with the best so far (default never)")
}

// runnerFlags adds the flags that say where trials run, and with what.
func (t *tuneCommand) runnerFlags() {
	cmd := t.cmd
	flags := cmd.Flags()
	floatFlag(cmd, &t.command.CPUs, "cpus", "cores for each trial")
	floatFlag(cmd, &t.command.GPUs, "gpus", "GPUs for each trial; two at 0.5 share one")
	choiceFlag(cmd, &t.on, "on", "where trials run", "local", "slurm", "ray")
	pathFlag(cmd, &t.workingDir, "working-dir", "DIR", "a folder to upload to Ray, in which the trials run")

	addSlurmOption := func(option string) error {
		t.slurmOptions = append(t.slurmOptions, option)
		return nil
	}
	for _, name := range []string{"partition", "account", "mem", "time"} {
		flags.Func(name, "the `VALUE` of Slurm's --"+name+" for each trial", func(value string) error {
			return addSlurmOption("--" + name + "=" + value)
		})
	}
	flags.Func("slurm", "any other `OPTION` of srun's, as in --slurm=--qos=short; it may be repeated", addSlurmOption)
}
