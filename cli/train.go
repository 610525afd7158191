package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// A trainJob is one rank's run of the train command.
type trainJob struct {
	*app
	recipe    recipe.Recipe
	data, val string
	valKeys   h5.Config
	own       train.Config // the settings that are not in the recipe

	source, valSource *source.Dataset
}

func (a *app) train() *cobra.Command {
	j := &trainJob{app: a, recipe: recipe.Default(3), own: train.Config{CheckpointInterval: 5 * time.Minute, LogEvery: 50}}
	cmd := &cobra.Command{
		Use:   "train --data D --out DIR",
		Short: "Train a model, in one process or in several",
		Long: `Train a model on every row of --data, and keep it in --out, with checkpoints and metrics.

The same command resumes a run that was stopped or killed, to the very same weights, and more --epochs continues
one that has finished. SIGTERM or Ctrl-C saves a checkpoint, and exits with status 75.

Under a launcher, the ranks share each batch and exchange gradients.`,
		Example: `  gaggle train --model convnet --data sample --val sample --out trained
  gaggle run -n 2 -- gaggle train --model resnet18 --data shards --val photos/val --schedule cosine --out trained
  gaggle train --init resnet50.pth --data photos --freeze conv1,bn1,layer1,layer2 --lr 0.003 --out tuned`,
		Args: arguments(),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if err := finishRecipe(cmd, &j.recipe); err != nil {
			return err
		}
		return j.run(ctx)
	})
	dataFlag(cmd, &j.data, "data", "the data to train on")
	dataFlag(cmd, &j.val, "val", "the data whose test images are scored after each epoch")
	cmd.Flags().StringVar(&j.valKeys.ImageKey, "val-image-key", "", "the `KEY` of the images in an HDF5 --val (default a usual one, or --image-key in another file)")
	cmd.Flags().StringVar(&j.valKeys.LabelKey, "val-label-key", "", "the `KEY` of their classes")
	pathFlag(cmd, &j.own.Dir, "out", "DIR", "the run's folder, which is also its model's")
	recipeFlags(cmd, &j.recipe, allCoresLoad)
	intFlag(cmd, &j.own.MaxSteps, "max-steps", 0, math.MaxInt32, "stop after this many optimizer steps (default no limit)")
	cmd.Flags().BoolVar(&j.own.SyncBatchNorm, "sync-batch-norm", false, "take batch norm's statistics from the rows of all ranks")
	intFlag(cmd, &j.own.CheckpointEvery, "checkpoint-every", 0, math.MaxInt32, "steps between checkpoints (default only by time, and after each epoch)")
	durationFlag(cmd, &j.own.CheckpointInterval, "checkpoint-interval", "the longest time between checkpoints")
	intFlag(cmd, &j.own.LogEvery, "log-every", 1, math.MaxInt32, "steps between lines of metrics")
	a.deviceFlag(cmd)
	a.sourceFlags(cmd)
	require(cmd, "data", "out")
	return cmd
}

func (j *trainJob) run(ctx context.Context) error {
	start, out := time.Now(), j.own.Dir
	if isName(out) || isName(filepath.Join(out, "..")) {
		return fmt.Errorf("%s is in a registry, whose versions never change: train to another folder, and use gaggle models import", out)
	}
	group, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return notBegun(ctx, err)
	}
	defer group.Close()
	display := j.display
	j.own.Group, j.own.Notice = group, func(text string) { display.Printf("%s", text) }
	if group.Rank() > 0 {
		j.app = &app{stdout: io.Discard, display: term.New(io.Discard), sources: j.sources, openGPU: j.openGPU, deviceChoice: j.deviceChoice}
	}
	defer j.closeData()
	bar := &trainBar{Display: j.display, epochs: j.recipe.Epochs}
	begin, err := j.prepare(ctx, bar)
	if err = agreeToBegin(ctx, group, err); err != nil {
		return notBegun(ctx, err)
	}
	trainer, err := begin()
	if err != nil {
		return notBegun(ctx, err)
	}
	defer trainer.Close()

	if bar.begin(trainer.Status()); trainer.Done() {
		j.display.Printf("There is nothing left to do: more --epochs would continue the run.")
	}
	for !trainer.Done() {
		s, err := trainer.Epoch(ctx)
		if j.display.Show(""); errors.Is(err, train.ErrStopped) {
			return savedError{fmt.Errorf("stopped after step %d, which is saved: the same command resumes", s.Steps)}
		} else if err != nil {
			return err
		}
		if j.display.Printf("%s", epochText(s)); !trainer.Done() { // the last epoch's line is the result
			if err := j.print(statusFields(s), ""); err != nil {
				return err
			}
		}
	}
	s := trainer.Status()
	result := statusFields(s)
	result["time"], result["images_per_s"] = bar.end(s)
	result["seconds"], result["ranks"] = time.Since(start).Seconds(), group.Size()
	return j.print(result, "Saved %s after %d steps in %.1f s: %s.", out, s.Steps, result["seconds"], accuracyText(s))
}

// closeData closes the datasets that were opened.
func (j *trainJob) closeData() {
	for _, d := range []*source.Dataset{j.source, j.valSource} {
		if d != nil {
			d.Close()
		}
	}
}

var errNotBegun = savedError{errors.New("stopped before the first step: the same command resumes")}

// agreeToBegin stops every rank if a signal reached any while it was opening its data.
func agreeToBegin(ctx context.Context, g *dist.Group, own error) error {
	stop := []int32{0}
	if ctx.Err() != nil {
		stop[0] = 1
	} else if own != nil {
		return own
	}
	if err := dist.AllReduce(context.WithoutCancel(ctx), g, stop, dist.Max); err != nil || stop[0] == 0 {
		return err
	}
	return errNotBegun
}

// notBegun gives a signal that came before the first step the status of one that came later.
func notBegun(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errNotBegun
	}
	return err
}

// prepare does what needs no other rank, and returns the rest.
func (j *trainJob) prepare(ctx context.Context, bar *trainBar) (begin func() (*train.Trainer, error), err error) {
	device, err := j.openDevice()
	if err != nil {
		return nil, err
	}
	from, err := j.recipe.LoadInit()
	if err != nil {
		return nil, err
	}
	if j.source, err = j.open(ctx, j.data, trainingImages); err != nil {
		return nil, err
	}
	m, change, err := j.recipe.Model(ctx, j.source, from)
	if err == nil {
		err = m.Net.MoveTo(device)
	}
	if err != nil {
		return nil, err
	}
	examples, err := recipe.Examples(ctx, j.source, &m.Info, j.notice)
	if err != nil {
		return nil, err
	}
	c, own := j.recipe.Config(m, examples.Len(), j.source.Workers()), &j.own
	c.Dir, c.MaxSteps, c.SyncBatchNorm, c.Group, c.Notice = own.Dir, own.MaxSteps, own.SyncBatchNorm, own.Group, own.Notice
	c.CheckpointEvery, c.CheckpointInterval, c.LogEvery = own.CheckpointEvery, own.CheckpointInterval, own.LogEvery
	c.Progress, c.Describe = bar.show, func(info *models.Info, s train.Status) { j.describe(ctx, info, s) }
	if c.DataID, err = j.source.Digest(ctx, examples.Len()); err != nil {
		return nil, err
	}
	if c.Validation, err = j.validation(ctx, m); err != nil {
		return nil, err
	}
	if change != "" {
		j.display.Printf("%s", change)
	}
	return func() (*train.Trainer, error) { return train.New(ctx, m, examples, c) }, nil
}

func (j *trainJob) validation(ctx context.Context, m *models.Model) (_ data.Dataset[data.Example], err error) {
	if j.val == "" {
		return nil, nil
	}
	o := j.sourceConfig(testImages)
	if j.val == j.data || j.valKeys != (h5.Config{}) { // in the same file, --image-key names the training images
		o.ImageKey, o.LabelKey = j.valKeys.ImageKey, j.valKeys.LabelKey
	}
	if j.valSource, err = source.Open(ctx, j.val, o); err != nil {
		if kind, _ := source.KindOf(j.val); kind == source.HDF5 && errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w (for --val, the flags are --val-image-key and --val-label-key)", err)
		}
		return nil, err
	}
	return recipe.Examples(ctx, j.valSource, &m.Info, j.notice)
}

func (j *trainJob) describe(ctx context.Context, info *models.Info, s train.Status) {
	info.Config = j.recipe.Settings()
	// After part of an epoch, any row may have been trained on, and none is sure to have been.
	rows, seen := j.source.Len(), 0
	if s.Samples >= rows {
		seen = rows
	}
	if err := recipe.Record(context.WithoutCancel(ctx), j.source, info, seen, rows); err != nil { // no reason to lose the weights
		j.display.Printf("warning: the model does not record this data as seen: %v", err)
	}
}
