package cli

// This file has the form of gaggle tune that searches on --data: it turns the flags into a job.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/registry"
)

// searchData runs a day's search, and publishes its winner.
//
// If trials are processes, each is this same command line with night.TrialFlag added.
// It comes here too, makes the same job, and runs one trial of it.
func (t *tuneCommand) searchData(ctx context.Context) error {
	if err := t.checkDataFlags(); err != nil {
		return err
	}
	defer t.closeJobData()
	if err := t.completeJob(ctx); err != nil {
		return err
	}
	if err := t.openJobDevice(); err != nil {
		return err
	}
	if err := t.openJobData(ctx); err != nil {
		return err
	}
	if err := t.checkLiveSplit(ctx); err != nil {
		return err
	}
	if err := t.identifyFiles(ctx, t.job.Data); err != nil {
		return err
	}
	var curated *source.Dataset
	if t.valSpec != "" {
		var err error
		curated, err = t.openCurated(ctx)
		if err != nil {
			return err
		}
		defer curated.Close()
		t.job.config.Validation = curated
	}

	if t.trialOf != "" {
		return t.runTrial(ctx)
	}
	t.job.begin = sync.OnceFunc(func() {
		t.describeData(ctx, asData, t.job.Data)
		if curated != nil {
			t.describeData(ctx, asValidation, curated)
		}
	})
	result, summary, err := t.retrain(ctx, &t.job, t.csvFile)
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(summary, "\n") {
		if err := t.print(nil, "%s", line); err != nil {
			return err
		}
	}
	return t.print(result, "")
}

// checkDataFlags refuses flags that a search on data cannot honour together.
func (t *tuneCommand) checkDataFlags() error {
	job := &t.job
	otherMetric := t.study.Metric != "" && t.study.Metric != "accuracy"
	switch {
	case t.dataSpec == "" || job.config.Registry.Dir == "":
		return usagef("expected --data and --model-dir, or else --space and a command after --")
	case t.fromScratch && job.fromExisting:
		return usagef("--from-scratch and --from-existing cannot both be given")
	case job.Init != "" && job.fromExisting:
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
	job.Base = t.study
	if flags.Changed("day") {
		job.extras.Day = &t.day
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
		job.extras.Remote = &t.command
	}

	job.Reports = t.modelReports()
	if job.fromExisting {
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
	return t.chooseName(ctx)
}

// inherit finds the live model, and trains only the last layer if its own training did, unless --head-only is given.
// It comes before the data is opened, since a download would be wasted if nothing were live.
func (t *tuneCommand) inherit(ctx context.Context) error {
	job := &t.job
	if err := t.chooseName(ctx); err != nil {
		return err
	}
	live, err := liveInfo(job.config.Registry, job.config.Name)
	if errors.Is(err, registry.ErrNoLive) {
		return fmt.Errorf("there is %w to continue from: run with --from-scratch first", err)
	}
	if err != nil {
		return err
	}
	if live.Config[night.HeadOnlyKey] == true && !t.cmd.Flags().Changed("head-only") {
		job.HeadOnly = true
		t.notice("The live model had --head-only, so this search has too; --head-only=false trains every layer.")
	}
	if t.cmd.Flags().Changed("balance") {
		job.extras.Unbalanced = !job.Balance
	} else if live.Config[night.BalanceKey] == true {
		job.Balance = true
		t.notice("The live model had --balance, so this search has too; --balance=false weights each row alike.")
	}
	return nil
}

// checkHeadOnly refuses what a head-only search cannot do.
func (t *tuneCommand) checkHeadOnly() error {
	switch job := &t.job; {
	case !job.HeadOnly:
		return nil
	case job.Init == "" && !job.fromExisting:
		return usagef("--head-only needs a trained backbone: give --init or --from-existing")
	case t.command.On != nil:
		return usagef("with --head-only a trial takes less time than starting a process, so all run in this one: " +
			"leave out --on, --cpus and --gpus, and run the command where the backbone should run")
	}
	return nil
}

// openJobData opens the data, unless it is open.
func (t *tuneCommand) openJobData(ctx context.Context) (err error) {
	if t.job.Data == nil {
		t.job.Data, err = t.openData(ctx, t.dataSpec, trainingImages)
	}
	return err
}

func (t *tuneCommand) closeJobData() {
	if t.job.Data != nil {
		t.job.Data.Close()
	}
}

// openCurated opens the test images of --val.
func (t *tuneCommand) openCurated(ctx context.Context) (*source.Dataset, error) {
	config := t.sourceConfig(testImages)
	if t.valSpec == t.dataSpec { // in that file, the keys name the training images
		config.ImageKey, config.LabelKey = "", ""
	}
	return t.openVal(ctx, t.valSpec, config)
}

// openJobDevice opens the device for trials that run in this process. Trials that are processes open their own,
// and then this one opens none, to leave them its memory.
func (t *tuneCommand) openJobDevice() error {
	if t.job.extras.Remote != nil {
		return t.checkBuild()
	}
	device, err := t.openDevice()
	if err != nil {
		return err
	}
	t.job.config.Device = device
	return nil
}

// runTrial runs one trial for the search that started this process, and reports to it on standard output.
func (t *tuneCommand) runTrial(ctx context.Context) error {
	t.job.extras.TrialOf, t.job.extras.Reports = t.trialOf, t.stdout
	t.job.config.Notice = t.notice
	_, err := t.job.run(ctx)
	return err
}
