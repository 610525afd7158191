package cli

// This file has what gaggle train does before its first step.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

var errStoppedInSetup = savedError{errors.New("stopped before the first step: the same command resumes")}

// setupError returns err, unless a signal caused it. Then the exit status is the same as for a signal during training.
func setupError(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, train.ErrStopped) {
		return errStoppedInSetup
	}
	return err
}

// A trainSetup holds the arguments of train.New.
type trainSetup struct {
	model    *models.Model
	examples data.Dataset[data.Example]
	config   train.Config
}

// newTrainer prepares this rank, waits for the others, and starts or resumes the run.
func (c *trainCommand) newTrainer(
	ctx context.Context, group *dist.Group, notice func(string), progress func(train.Status),
) (*train.Trainer, error) {
	setup, err := c.prepare(ctx)
	signalled := ctx.Err() != nil
	if err != nil && !signalled { // after a signal, the other ranks must be told first
		return nil, err
	}
	if err := agreeToBegin(ctx, group, signalled); err != nil {
		return nil, err
	}
	setup.config.Group = group
	setup.config.Notice = notice
	setup.config.Progress = progress
	describe := sync.OnceFunc(func() { c.describeAllData(ctx) })
	if setup.config.HeadOnly {
		describe()
		if err := c.extractFeatures(ctx, setup); err != nil {
			return nil, err
		}
	}
	trainer, err := train.New(ctx, setup.model, setup.examples, setup.config)
	if err != nil {
		return nil, c.withSplitAdvice(err)
	}
	describe()
	return trainer, nil
}

// describeAllData says what --data and --val were taken to be, and warns if they are the same.
func (c *trainCommand) describeAllData(ctx context.Context) {
	c.describeData(ctx, asData, c.trainData)
	if c.valData == nil {
		return
	}
	c.describeData(ctx, asValidation, c.valData)
	if sameSamples(ctx, c.trainData, c.valData) {
		c.notice("warning: --val is the data that is trained on, so its score says nothing of new images")
	}
}

// extractFeatures replaces a setup's data by their features. The trainer would do so itself, but show no progress.
func (c *trainCommand) extractFeatures(ctx context.Context, s *trainSetup) error {
	progress := &featuresProgress{display: c.display}
	before, total := 0, s.examples.Len() // one bar covers both datasets
	if s.config.Validation != nil {
		total += s.config.Validation.Len()
	}
	config := train.ExtractConfig{
		Threads:  s.config.Threads,
		Workers:  s.config.Workers,
		MaxSkips: s.config.MaxSkips,
		Group:    s.config.Group,
		Notice:   s.config.Notice,
		Progress: func(done, _ int) { progress.show(before+done, total) },
	}
	features, err := train.Extract(ctx, s.model, s.examples, config)
	if err != nil {
		return err
	}
	s.examples = features
	computed := features.Computed()

	if s.config.Validation != nil {
		before = features.Len()
		features, err = train.Extract(ctx, s.model, s.config.Validation, config)
		if err != nil {
			return fmt.Errorf("for validation: %w", err)
		}
		s.config.Validation = features
		computed += features.Computed()
	}
	progress.end(computed, total)
	return nil
}

// agreeToBegin returns errStoppedInSetup on every rank if any was signalled, which may happen while it opens its data.
func agreeToBegin(ctx context.Context, group *dist.Group, signalled bool) error {
	stop := []int32{0}
	if signalled {
		stop[0] = 1
	}
	if err := dist.AllReduce(context.WithoutCancel(ctx), group, stop, dist.Max); err != nil {
		return err
	}
	if stop[0] != 0 {
		return errStoppedInSetup
	}
	return nil
}

// prepare does what needs no other rank: it opens the device and the data, and makes the model.
func (c *trainCommand) prepare(ctx context.Context) (*trainSetup, error) {
	device, err := c.openDevice()
	if err != nil {
		return nil, err
	}
	c.recipe.Reports = c.modelReports()
	initial, err := c.recipe.LoadInit(ctx)
	if err != nil {
		return nil, err
	}
	c.trainData, err = c.openData(ctx, c.dataSpec, trainingImages)
	if err != nil {
		return nil, err
	}

	m, note, err := c.recipe.Model(ctx, c.trainData, initial)
	if err != nil {
		return nil, err
	}
	if err := c.recipe.Suit(m, initial != nil); err != nil {
		return nil, err
	}
	if err := m.Net.MoveTo(device); err != nil {
		return nil, err
	}
	examples, err := recipe.Examples(ctx, c.trainData, &m.Info, c.notice)
	if err != nil {
		return nil, err
	}
	config, err := c.trainConfig(ctx, m, examples.Len())
	if err != nil {
		return nil, err
	}

	if err := c.identifyFiles(ctx, c.trainData); err != nil { // or else saving the model would wait for it
		return nil, err
	}

	if note != "" {
		c.notice(note)
	}
	return &trainSetup{model: m, examples: examples, config: config}, nil
}

// trainConfig returns the recipe's settings for so many samples, with those of the command's other flags.
func (c *trainCommand) trainConfig(ctx context.Context, m *models.Model, samples int) (train.Config, error) {
	dataID, err := c.trainData.Digest(ctx, samples)
	if err != nil {
		return train.Config{}, err
	}
	validation, err := c.openValidation(ctx, m)
	if err != nil {
		return train.Config{}, err
	}

	config := c.recipe.Config(m, samples, c.trainData.Workers())
	config.Dir = c.out
	config.MaxSteps = c.maxSteps
	config.SyncBatchNorm = c.syncBatchNorm
	config.CheckpointEvery = c.checkpointEvery
	config.CheckpointInterval = c.checkpointInterval
	config.LogEvery = c.logEvery
	config.DataID = dataID
	config.Validation = validation
	config.Describe = func(info *models.Info, s train.Status) { c.describe(ctx, info, s) }
	return config, nil
}

// openValidation returns the test images of --val, or nil if it is not given.
func (c *trainCommand) openValidation(ctx context.Context, m *models.Model) (data.Dataset[data.Example], error) {
	if c.valSpec == "" {
		return nil, nil
	}
	// --image-key and --label-key apply to --val too, unless it has keys of its own or is the file of --data.
	// In that file they name the training images.
	config := c.sourceConfig(testImages)
	if c.valSpec == c.dataSpec || c.valKeys != (h5.Config{}) {
		config.ImageKey = c.valKeys.ImageKey
		config.LabelKey = c.valKeys.LabelKey
	}

	d, err := c.openVal(ctx, c.valSpec, config)
	if errors.Is(err, fs.ErrNotExist) && isHDF5(c.valSpec) {
		return nil, fmt.Errorf("%w (for --val, the flags are --val-image-key and --val-label-key)", err)
	}
	if err != nil {
		return nil, err
	}
	c.valData = d
	return recipe.Examples(ctx, d, &m.Info, c.notice)
}

// closeData closes the datasets that were opened.
func (c *trainCommand) closeData() {
	if c.trainData != nil {
		c.trainData.Close()
	}
	if c.valData != nil {
		c.valData.Close()
	}
}

// describe records the settings and the rows seen in a model that is about to be saved.
func (c *trainCommand) describe(ctx context.Context, info *models.Info, s train.Status) {
	info.Config = c.recipe.Settings()
	if c.maxSteps > 0 {
		info.Config["max_steps"] = c.maxSteps
	}

	// After part of an epoch, any row may have been trained on, and none is sure to have been.
	rows := c.trainData.Len()
	seen := 0
	if s.Samples >= rows {
		seen = rows
	}
	// The model is saved after a signal too, and a failure here is no reason to lose its weights.
	if err := recipe.Record(context.WithoutCancel(ctx), c.trainData, info, seen, rows); err != nil {
		c.display.Printf("warning: the model does not record this data as seen: %v", err)
	}
}
