package cli

// gaggle tune has two forms. This file has what they share. tune_command.go has the search of a user's command,
// and tune_retrain.go the search on data, which trains a classifier and publishes it.

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/tune"
)

// tuneCommand holds the flags of gaggle tune.
type tuneCommand struct {
	*app
	cmd *cobra.Command

	study        tune.Study[fields]
	command      tune.Command // runs a trial as a process
	asha         tune.ASHA
	spaceFile    string
	settingNames []string // those in spaceFile, sorted
	csvFile      string
	startFile    string
	metrics      []string
	modes        []string // one for each metric
	searcher     string
	scheduler    string
	smokeTest    bool

	// Where trials run.
	on           string
	slurmOptions []string
	workingDir   string

	// For a search on data. Of these, a search of a command uses only job.Epochs and job.Seed.
	job         job
	dataSpec    string
	valSpec     string
	day         int
	fromScratch bool
	trialOf     string          // the key of the search that this process is one trial of, if any
	dataOnly    map[string]bool // the names of the flags that a search of a command refuses
}

func (a *app) tune() *cobra.Command {
	t := &tuneCommand{
		app:       a,
		study:     tune.Study[fields]{Retries: 1, Keep: 3},
		asha:      tune.ASHA{Grace: 1, Factor: 2},
		searcher:  "random",
		scheduler: "asha",
		on:        "local",
		job:       job{Search: recipe.Search{Recipe: recipe.Default(10)}},
	}
	t.cmd = &cobra.Command{
		Use:   "tune --data D --model-dir DIR | --space FILE --metric NAME --mode max|min --out DIR -- COMMAND…",
		Short: "Search for the best settings of an image classifier or of any program",
		Long: `Search for the best settings, and stop poor trials early. If it is interrupted, the same command resumes it.

With a COMMAND, each trial is a run of it. In its arguments each setting's {name} is replaced, and so are {trial},
{trial_dir} and {epochs}. It reports a step by printing a line of JSON that holds the metric, {"accuracy": 0.91}, or
any line that --pattern matches.

A space is JSON or YAML, such as {"lr": {"loguniform": [1e-4, 0.1]}, "batch": {"choice": [16, 32]}}.
{args} becomes --NAME VALUE for every setting. {"amp": {"flag": "--amp"}} makes {amp} that argument or none, and a
setting with "when": {"optimizer": "sgd"} is otherwise absent, as is any argument that holds it.

With --data, each trial trains an image classifier, and the winner is stored as a new version. It goes live unless it is
worse than the live one, overall or by much on one class. One row in five is kept for validation, for good. The search
draws --batch-size, --lr and, where they apply, --head-lr, --momentum, --weight-decay and --layer-size. Giving one of
those flags fixes that setting, --space replaces them all, and the other flags of gaggle train apply to every trial.

` + defaultsHelp,
		Example: `  gaggle tune --space space.yaml --metric accuracy --mode max --out search -- python train.py --lr {lr}
  gaggle tune --data photos --init hf://facebook/dinov2-small --head-only --model-dir models
  gaggle tune --data sample --model-dir models --day 0 --from-scratch
  gaggle tune --data sample --model-dir models --day 1 --from-existing
  gaggle tune --data photos --model-dir models --init resnet18.pth --epochs 3 --on slurm`,
		RunE: a.action(t.run),
	}
	t.addFlags()
	return t.cmd
}

// run runs a search of the command in args or, if there is none, a search on data.
func (t *tuneCommand) run(ctx context.Context, args []string) error {
	t.command.Args = args
	t.command.Notice = t.notice
	if err := t.checkSharedFlags(); err != nil {
		return err
	}
	t.chooseRunner()
	if err := t.completeStudy(); err != nil {
		return err
	}

	var err error
	if t.hasCommand() {
		err = t.searchCommand(ctx)
	} else {
		err = t.searchData(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return savedError{errors.New("interrupted: the finished trials are saved, and the same command resumes the search")}
	}
	return err
}

// hasCommand reports whether the user gave a COMMAND.
func (t *tuneCommand) hasCommand() bool { return t.cmd.Flags().NArg() > 0 }

// checkSharedFlags refuses what is wrong in either form.
func (t *tuneCommand) checkSharedFlags() error {
	switch {
	case len(t.slurmOptions) > 0 && t.on != "slurm":
		return usagef("%s needs --on slurm", t.slurmOptions[0])
	case t.workingDir != "" && (t.on != "ray" || !t.hasCommand()):
		return usagef("--working-dir needs --on ray, and a command")
	case t.study.Repeatable && t.searcher == "tpe":
		return usagef("--repeatable needs --searcher random or grid, " +
			"since TPE's settings depend on which trials have ended")
	case t.asha.Factor < 1.01:
		return usagef("--reduction-factor must be at least 1.01")
	}
	return nil
}

// chooseRunner sets t.command.On. If it leaves that nil, a command's trials are local processes,
// and those of a search on data run in this process.
func (t *tuneCommand) chooseRunner() {
	switch {
	case t.on == "slurm":
		t.command.On = tune.Slurm{Options: t.slurmOptions}
	case t.on == "ray":
		t.command.On = tune.Ray{WorkingDir: t.workingDir}
	case !t.hasCommand() && t.command.CPUs+t.command.GPUs > 0: // only a process can be given cores or GPUs of its own
		t.command.On = tune.Local{}
	}
}

// completeStudy fills in the settings of t.study that no flag holds directly.
func (t *tuneCommand) completeStudy() error {
	s := &t.study
	if err := t.pairMetrics(); err != nil {
		return err
	}
	s.Seed = t.job.Seed
	s.Steps = t.job.Epochs
	if t.searcher != "random" { // tune.Random is the empty string
		s.Searcher = tune.Searcher(t.searcher)
	}
	combinations, err := t.readSpace()
	if err != nil {
		return err
	}
	if t.startFile != "" {
		s.Start, err = tune.ReadStart(t.startFile)
		if err != nil {
			return err
		}
	}

	// The default of --epochs limits a command only if it is told that number, through {epochs}.
	toldEpochs := t.mentions("epochs") && !slices.Contains(t.settingNames, "epochs")
	if t.hasCommand() && !t.cmd.Flags().Changed("epochs") && !toldEpochs {
		s.Steps = 1 << 30
	}
	if t.smokeTest {
		s.Trials = 1
		s.Steps = 1
		t.job.Epochs = 1
	}
	if t.scheduler == "asha" {
		t.asha.Max = s.Steps
		t.asha.Grace = min(t.asha.Grace, s.Steps)
		s.Scheduler = t.asha
	}

	if s.Trials == 0 {
		s.Trials = 8
		if combinations > 1 {
			s.Trials = combinations
		}
		s.Trials += len(s.Start)
	}
	left := s.Trials - len(s.Start)
	switch {
	case t.smokeTest:
	case left < 0:
		t.display.Printf("warning: --start lists %d trials, and there are only %d", len(s.Start), s.Trials)
	case left < combinations && combinations > 1:
		t.display.Printf("warning: the grid has %d combinations, and there are only %d trials", combinations, left)
	}
	return nil
}

// readSpace reads --space, if it is given, into t.study and t.settingNames.
// It returns the number of combinations in the space's grid, which is 1 if there is none.
func (t *tuneCommand) readSpace() (combinations int, err error) {
	if t.spaceFile == "" {
		return 1, nil
	}
	space, err := tune.ReadSpace(t.spaceFile)
	if err != nil {
		return 0, err
	}
	t.study.Space = space
	t.settingNames = t.study.Settings()
	return t.study.Cells()
}
