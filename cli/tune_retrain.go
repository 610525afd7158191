package cli

// This file has the form of gaggle tune that searches on --data: it turns the flags into a retrain.Job.

import (
	"context"
	"os"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/cli/internal/retrain"
)

// searchData runs a day's search, and publishes its winner.
//
// If trials are processes, each is this same command line with retrain.TrialFlag added.
// It comes here too, makes the same job, and runs one trial of it.
func (t *tuneCommand) searchData(ctx context.Context) error {
	if err := t.checkDataFlags(); err != nil {
		return err
	}
	if err := t.completeJob(ctx); err != nil {
		return err
	}
	if err := t.openJobDevice(); err != nil {
		return err
	}

	d, err := t.openData(ctx, t.dataSpec, trainingImages)
	if err != nil {
		return err
	}
	defer d.Close()
	t.job.Data = d
	t.job.Notice = withoutRepeats(t.notice) // each trial meets the same damaged samples

	if t.trialOf != "" {
		return t.runTrial(ctx)
	}
	result, summary, err := t.retrain(ctx, &t.job, t.csvFile)
	if err != nil {
		return err
	}
	return t.print(result, "%s", summary)
}

// checkDataFlags refuses flags that a search on data cannot honour together.
func (t *tuneCommand) checkDataFlags() error {
	job := &t.job
	otherMetric := t.study.Metric != "" && t.study.Metric != "accuracy"
	switch {
	case t.dataSpec == "" || job.Registry.Dir == "":
		return usagef("expected --data and --model-dir, or else --space and a command after --")
	case t.fromScratch && job.FromExisting:
		return usagef("--from-scratch and --from-existing cannot both be given")
	case job.Init != "" && job.FromExisting:
		return usagef("--init and --from-existing cannot both be given")
	case otherMetric || t.study.Minimize:
		return usagef("a search on --data seeks the greatest accuracy")
	case t.command.GPUs > 0 && t.deviceChoice.numbered():
		return usagef("--gpus deals out the GPUs, so --device cannot be %v: CUDA_VISIBLE_DEVICES chooses among them",
			t.deviceChoice)
	}
	return nil
}

// completeJob fills in the settings of t.job that no flag holds directly, but for its data and its device.
func (t *tuneCommand) completeJob(ctx context.Context) error {
	job := &t.job
	flags := t.cmd.Flags()
	job.Study = t.study
	if flags.Changed("day") {
		job.Day = &t.day
	}
	job.Fixed = map[string]bool{}
	for _, name := range searchedFlags {
		setting := strings.ReplaceAll(name, "-", "_")
		job.Fixed[setting] = flags.Changed(name)
	}
	if t.spaceFile != "" {
		text, _ := os.ReadFile(t.spaceFile) // readSpace has reported any error
		job.SpaceID = string(text)
	}

	if t.command.On != nil && t.trialOf == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		t.command.Args = append([]string{self}, t.args...)
		job.Remote = &t.command
	}

	job.Reports = t.modelReports()
	if job.FromExisting {
		if err := t.inherit(ctx); err != nil {
			return err
		}
	}
	if err := finishRecipe(t.cmd, &job.Recipe); err != nil {
		return err
	}
	if err := t.checkHeadOnly(); err != nil {
		return err
	}
	var err error
	job.Name, err = publishedName(ctx, job)
	return err
}

// inherit reads the live model, and trains only the last layer if its own training did, unless --head-only is given.
// It comes before the data is opened, since a download would be wasted if nothing were live.
func (t *tuneCommand) inherit(ctx context.Context) error {
	job := &t.job
	var err error
	job.Name, err = publishedName(ctx, job)
	if err != nil {
		return err
	}
	live, err := job.Load(ctx)
	if err != nil {
		return err
	}
	if retrain.IsHeadOnly(&live.Info) && !t.cmd.Flags().Changed("head-only") {
		job.HeadOnly = true
		t.notice("The live model had --head-only, so this search has too; --head-only=false trains every layer.")
	}
	return nil
}

// checkHeadOnly refuses what a head-only search cannot do.
func (t *tuneCommand) checkHeadOnly() error {
	switch job := &t.job; {
	case !job.HeadOnly:
		return nil
	case job.Init == "" && !job.FromExisting:
		return usagef("--head-only needs a trained backbone: give --init or --from-existing")
	case t.command.On != nil:
		return usagef("with --head-only a trial takes less time than starting a process, so all run in this one: " +
			"leave out --on, --cpus and --gpus, and run the command where the backbone should run")
	}
	return nil
}

// publishedName returns the name that a job publishes under. With neither --name nor --model, that is the registry's
// only name if the job continues, or else it follows from the architecture of the first weights.
func publishedName(ctx context.Context, job *retrain.Job) (string, error) {
	if job.Name != "" || job.Architecture.Name != "" {
		return nameFor(job.Name, job.Architecture.Name), nil
	}
	if job.FromExisting {
		if names, _ := job.Registry.Names(); len(names) == 1 {
			return names[0], nil
		}
	}
	if job.Init == "" {
		return defaultName, nil
	}
	m, err := job.Load(ctx)
	if err != nil {
		return "", err
	}
	return nameFor("", m.Architecture.Name), nil
}

// openJobDevice opens the device for trials that run in this process. Trials that are processes open their own,
// and then this one opens none, to leave them its memory.
func (t *tuneCommand) openJobDevice() error {
	if t.job.Remote != nil {
		return t.checkBuild()
	}
	device, err := t.openDevice()
	if err != nil {
		return err
	}
	t.job.Device = device
	return nil
}

// runTrial runs one trial for the search that started this process, and reports to it on standard output.
func (t *tuneCommand) runTrial(ctx context.Context) error {
	plan, err := t.job.Plan(ctx)
	if err != nil {
		return err
	}
	return plan.RunTrial(ctx, t.trialOf, t.stdout)
}

// withoutRepeats returns a function that passes each text to notice only once. It is safe for concurrent use.
func withoutRepeats(notice func(string)) func(string) {
	var seen sync.Map
	return func(text string) {
		if _, repeat := seen.LoadOrStore(text, true); !repeat {
			notice(text)
		}
	}
}
