package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/retrain"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tune"
)

func (t *tuning) retrainFlags(cmd *cobra.Command) {
	job := &t.job
	dataFlag(cmd, &t.data, "data", "the data to search for a model of")
	pathFlag(cmd, &job.Registry.Dir, "model-dir", "DIR", "the registry's folder")
	nameFlag(cmd, &job.Name, defaultName+" for convnet, or else the architecture's")
	recipeFlags(cmd, &job.Recipe, "those of its threads beyond the first")
	for _, name := range drawn {
		f := cmd.Flags().Lookup(name)
		f.Usage, f.DefValue = "fix this setting, so that the search does not draw it", ""
	}
	cmd.Flags().Lookup("threads").Usage = "threads for each trial, which never change the result (default 1 for convnet, and else an equal share of the cores)"
	intFlag(cmd, &t.day, "day", 0, 1<<30, "use only the first (30 + 7 × day)% of the rows, as if they arrived daily (default all rows)")
	cmd.Flags().BoolVar(&t.scratch, "from-scratch", false, "start from random weights, and train on all rows to date (the default)")
	cmd.Flags().BoolVar(&job.FromExisting, "from-existing", false, "start from the live model, and train on the rows that it has not seen")
	cmd.Flags().BoolVar(&job.Force, "force", false, "make the winner live even if it is worse")
	addFlag(cmd, &job.Replay, "replay", "float", "the share of the rows seen that --from-existing trains on again (default 0, or for a folder of classes 0.25 or more)", parseShare)
	cmd.Flags().StringVar(&t.trialOf, retrain.TrialFlag, "", "")
	declare(cmd.Flags().MarkHidden(retrain.TrialFlag))
	t.deviceFlag(cmd)
	t.sourceFlags(cmd)
}

var drawn = []string{"batch-size", "layer-size", "lr", "momentum", "weight-decay"}

// checkRetrain completes the job from the flags, before any data is read.
func (t *tuning) checkRetrain(cmd *cobra.Command) (err error) {
	job := &t.job
	switch {
	case t.data == "" || job.Registry.Dir == "":
		return usagef("expected --data and --model-dir, or else --space and a command after --")
	case t.scratch && job.FromExisting:
		return usagef("--from-scratch and --from-existing cannot both be given")
	case job.Init != "" && job.FromExisting:
		return usagef("--init and --from-existing cannot both be given")
	case cmp.Or(t.study.Metric, "accuracy") != "accuracy" || t.study.Minimize:
		return usagef("a search on --data seeks the greatest accuracy")
	case t.command.GPUs > 0 && t.deviceChoice.numbered():
		return usagef("--gpus deals out the GPUs, so --device cannot be %v: CUDA_VISIBLE_DEVICES chooses among them", t.deviceChoice)
	}
	if cmd.Flags().Changed("day") {
		job.Day = &t.day
	}
	job.Study, job.Fixed = t.study, map[string]bool{}
	for _, name := range drawn {
		job.Fixed[strings.ReplaceAll(name, "-", "_")] = cmd.Flags().Changed(name)
	}
	if t.space != "" {
		text, _ := os.ReadFile(t.space) // it has been read once
		job.SpaceID = string(text)
	}
	if t.command.On != nil && t.trialOf == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		job.Remote, t.command.Args = &t.command, append([]string{self}, t.args...)
	}
	if err := finishRecipe(cmd, &job.Recipe); err != nil {
		return err
	}
	if job.Name, err = tunedName(*job); err == nil && job.FromExisting { // before a download, which would be wasted
		_, _, err = retrain.LiveModel(job.Registry, job.Name)
	}
	return err
}

func (t *tuning) runRetrain(ctx context.Context) (err error) {
	if t.job.Remote == nil {
		t.job.Device, err = t.openDevice()
	} else { // each trial opens its own, and this process leaves them the memory
		err = t.checkBuild()
	}
	if err != nil {
		return err
	}
	if t.job.Data, err = t.open(ctx, t.data, trainingImages); err != nil {
		return err
	}
	defer t.job.Data.Close()
	var warned sync.Map // each trial meets the same samples
	t.job.Notice = func(text string) {
		if _, again := warned.LoadOrStore(text, true); !again {
			t.display.Printf("%s", text)
		}
	}
	if t.trialOf != "" {
		plan, err := t.job.Plan(ctx)
		if err != nil {
			return err
		}
		return plan.RunTrial(ctx, t.trialOf, t.stdout)
	}
	result, summary, err := t.retrain(ctx, t.job, t.csv)
	if err != nil {
		return err
	}
	return t.print(result, "%s", summary)
}

// tunedName returns the name that a job publishes under. It may have to look at the first weights, or at the registry.
func tunedName(job retrain.Job) (string, error) {
	architecture := job.Architecture.Name
	if names, _ := job.Registry.Names(); job.Name == "" && architecture == "" && job.FromExisting && len(names) == 1 {
		return names[0], nil
	}
	if job.Name == "" && architecture == "" && job.Init != "" {
		m, err := job.LoadInit()
		if err != nil {
			return "", err
		}
		architecture = m.Architecture.Name
	}
	return nameFor(job.Name, architecture), nil
}

func parseShare(text string) (*float64, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !(x >= 0 && x <= 1) {
		return nil, errors.New("expected a number from 0 to 1")
	}
	return &x, nil
}

// retrain runs a day's job with a table of its trials, and returns its result as fields and in words.
func (a *app) retrain(ctx context.Context, job retrain.Job, csv string) (fields, string, error) {
	table := newTrialTable(a.display, job.Study.Trials, "accuracy", "epoch", false)
	job.Study.Observe = table.observe
	plan, err := job.Plan(ctx)
	if err != nil {
		return nil, "", err
	}
	result := fields{"name": job.Name, "samples": plan.Samples}
	if plan.Seen > job.Data.Len() {
		a.display.Printf("warning: version %d has seen %d rows of this data, which now has only %d. Rows are known by number, so new ones must be appended.",
			plan.Live, plan.Seen, job.Data.Len())
	}
	if len(plan.Train) == 0 {
		maps.Copy(result, fields{"accuracy": metric(&plan.Start.Info, "accuracy"), "config": plan.Start.Config, "epochs": 0, "version": plan.Live, "promoted": false})
		return result, fmt.Sprintf("There are no new samples to train on: version %d of %s stays live.", plan.Live, job.Name), nil
	}

	if plan.Start == nil {
		a.display.Printf("Searching from %s, with %d training and %d validation rows.", cmp.Or(job.Init, "scratch"), len(plan.Train), len(plan.Validation))
	} else {
		a.display.Printf("Continuing from version %d, with %d new training rows, %d replayed and %d for validation.",
			plan.Live, len(plan.Train)-plan.Replayed, plan.Replayed, len(plan.Validation))
		result["replayed"] = plan.Replayed
	}
	if plan.Note != "" {
		a.display.Printf("%s", plan.Note)
	}
	r, err := plan.Run(ctx)
	if table.close(); err == nil && csv != "" {
		err = atomicfile.Write(csv, tune.Result[fields]{Trials: r.Trials}.WriteCSV)
	}
	if err != nil {
		return nil, "", err
	}
	a.display.Printf("Best: trial %d, epoch %d (%s)", r.Winner.Trial, r.Winner.BestStep, settingsText(r.Winner.Config))
	maps.Copy(result, fields{"accuracy": r.Winner.Score, "config": r.Winner.Config, "epochs": r.Epochs, "version": r.Version, "promoted": r.Promoted})
	if r.Previous != 0 && r.NotCompared == nil {
		result["comparison"] = fields{"samples": r.Compared, "accuracy": r.Score, "previous_version": r.Previous, "previous_accuracy": r.PreviousScore}
	}
	summary := outcomeText(job, r)
	if a.json && !r.Promoted {
		a.display.Printf("%s", summary)
	}
	return result, summary, nil
}

func outcomeText(job retrain.Job, r retrain.Result) string {
	name := job.Name
	text := fmt.Sprintf("Version %d of %s is live", r.Version, name)
	if !r.Promoted {
		text = fmt.Sprintf("Version %d of %s is stored but not promoted", r.Version, name)
	}
	switch {
	case r.NotCompared != nil:
		text += fmt.Sprintf(": accuracy %.4f, not compared with the previous live version: %v.", r.Winner.Score, r.NotCompared)
	case r.Previous != 0:
		text += fmt.Sprintf(": accuracy %.4f to version %d's %.4f, on %d rows.", r.Score, r.Previous, r.PreviousScore, r.Compared)
	default:
		text += fmt.Sprintf(": accuracy %.4f.", r.Winner.Score)
	}
	if !r.Promoted {
		text += fmt.Sprintf(" To make it live anyway: gaggle models promote %d --name %s --model-dir %s", r.Version, name, shellWord(job.Registry.Dir))
	}
	return text
}
