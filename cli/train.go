package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/train"
)

// trainCommand holds the flags of gaggle train, and the state of one rank's run.
type trainCommand struct {
	*app
	cmd *cobra.Command

	recipe             recipe.Recipe
	dataSpec, valSpec  string
	valKeys            h5.Config // --val-image-key and --val-label-key
	out                string
	maxSteps           int
	syncBatchNorm      bool
	checkpointEvery    int
	checkpointInterval time.Duration
	logEvery           int

	trainData, valData *source.Dataset // nil until opened
}

func (a *app) train() *cobra.Command {
	c := &trainCommand{app: a, recipe: recipe.Default(3), checkpointInterval: 5 * time.Minute, logEvery: 50}
	c.cmd = &cobra.Command{
		Use:   "train --data D --out DIR",
		Short: "Train a model, in one process or in several",
		Long: `Train a model on every row of --data, and keep it in --out, with checkpoints and metrics.

The same command resumes a run that was stopped or killed, to the very same weights, and more --epochs continues
one that has finished. SIGTERM or Ctrl-C saves a checkpoint, and exits with status 75.

Under a launcher, the ranks share each batch and exchange gradients.

` + defaultsHelp,
		Example: `  gaggle train --model convnet --data sample --val sample --out trained
  gaggle run -n 2 -- gaggle train --model resnet18 --data shards --val photos/val --schedule cosine --out trained
  gaggle train --init resnet50.pth --data photos --freeze conv1,bn1,layer1,layer2 --lr 0.003 --out tuned
  gaggle train --init hf://facebook/dinov2-small --data photos --head-only --out adapted`,
		Args: arguments(),
		RunE: a.action(c.run),
	}
	c.addFlags()
	return c.cmd
}

func (c *trainCommand) addFlags() {
	cmd := c.cmd
	flags := cmd.Flags()
	dataFlag(cmd, &c.dataSpec, "data", "the data to train on")
	dataFlag(cmd, &c.valSpec, "val", "the data whose test images are scored after each epoch")
	flags.StringVar(&c.valKeys.ImageKey, "val-image-key", "",
		"the `KEY` of the images in an HDF5 --val (default a usual one, or --image-key in another file)")
	flags.StringVar(&c.valKeys.LabelKey, "val-label-key", "", "the `KEY` of their classes")
	outputFlag(cmd, &c.out, "out", "DIR", "the run's folder, which is also its model's")

	recipeFlags(cmd, &c.recipe, usualWorkers)
	intFlag(cmd, &c.maxSteps, "max-steps", 0, math.MaxInt32, "stop after this many optimizer steps (default no limit)")
	flags.BoolVar(&c.syncBatchNorm, "sync-batch-norm", false, "take batch norm's statistics from the rows of all ranks")
	intFlag(cmd, &c.checkpointEvery, "checkpoint-every", 0, math.MaxInt32,
		"steps between checkpoints (default only by time, and after each epoch)")
	durationFlag(cmd, &c.checkpointInterval, "checkpoint-interval", "the longest time between checkpoints")
	intFlag(cmd, &c.logEvery, "log-every", 1, math.MaxInt32, "steps between lines of metrics")

	flags.Lookup("epochs").Usage += ", 30 with --head-only unless given"

	c.deviceFlag(cmd)
	c.sourceFlags(cmd)
	require(cmd, "data", "out")
	c.groupFlags(cmd, trainFlagGroups)
}

func (c *trainCommand) run(ctx context.Context, _ []string) error {
	if err := finishRecipe(c.cmd, &c.recipe); err != nil {
		return err
	}
	if c.recipe.HeadOnly && c.recipe.Init == "" {
		return usagef("--head-only needs a trained backbone: give --init")
	}
	if c.recipe.HeadOnly && !c.cmd.Flags().Changed("epochs") {
		c.recipe.Epochs = 30
	}
	start := time.Now()
	if isNameDir(c.out) || isNameDir(filepath.Join(c.out, "..")) {
		return fmt.Errorf("%s is in a registry, whose versions never change: "+
			"train to another folder, and use gaggle models import", c.out)
	}

	group, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return setupError(ctx, err)
	}
	defer group.Close()

	// Only rank 0 shows progress and results. The trainer's notices come from every rank, as each has its own.
	notice := c.notice
	if group.Rank() > 0 {
		c.app = c.silenced()
	}

	defer c.closeData()
	progress := &trainProgress{display: c.display, epochs: c.recipe.Epochs, headOnly: c.recipe.HeadOnly}
	trainer, err := c.newTrainer(ctx, group, notice, progress.show)
	if err != nil {
		return setupError(ctx, err)
	}
	defer trainer.Close()

	if c.recipe.AdamW || c.recipe.HeadLR != 0 || c.recipe.Schedule != "constant" { // the help covers plain SGD
		c.notice(c.recipe.Describe(c.trainData.Len()))
	}
	progress.begin(trainer.Status())
	if err := c.runEpochs(ctx, trainer); err != nil {
		return err
	}

	status := trainer.Status()
	shares, rate := progress.end(status)
	seconds := time.Since(start).Seconds()
	result := statusFields(status)
	result["time"] = shares
	result["images_per_s"] = rate
	result["seconds"] = seconds
	result["ranks"] = group.Size()
	return c.print(result, "Saved %s after %d steps in %.1f s: %s.", c.out, status.Steps, seconds, accuracyText(status))
}

// silenced returns a copy of the app that discards results and progress.
func (a *app) silenced() *app {
	silent := *a
	silent.stdout = io.Discard
	silent.display = term.New(io.Discard)
	return &silent
}

// runEpochs trains to the end, and reports each epoch.
func (c *trainCommand) runEpochs(ctx context.Context, trainer *train.Trainer) error {
	if trainer.Done() {
		c.display.Printf("There is nothing left to do: more --epochs would continue the run.")
	}
	for !trainer.Done() {
		status, err := trainer.Epoch(ctx)
		c.display.Clear()
		if errors.Is(err, train.ErrStopped) {
			return savedError{fmt.Errorf("stopped after step %d, which is saved: the same command resumes", status.Steps)}
		}
		if err != nil {
			return err
		}

		if !c.recipe.HeadOnly || status.Epoch%max(c.recipe.Epochs/10, 1) == 0 { // those epochs are many, and brief
			c.display.Printf("%s", epochText(status))
		}
		if trainer.Done() {
			break // the last epoch's line of JSON is the result, which has more keys
		}
		if err := c.print(statusFields(status), ""); err != nil {
			return err
		}
	}
	return nil
}
