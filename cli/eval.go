package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/train"
)

// evalCommand holds the flags of gaggle eval.
type evalCommand struct {
	*app
	dataSpec string
	loading  recipe.Loading
	threads  int
}

func (a *app) eval() *cobra.Command {
	c := &evalCommand{app: a}
	cmd := &cobra.Command{
		Use:     "eval MODEL --data D",
		Short:   "Score a classifier on a dataset's test images",
		Long:    "Score a classifier on a dataset's test images.\n\n" + modelHelp,
		Example: "  gaggle eval models/mnist --data sample",
		Args:    arguments("MODEL"),
		RunE:    a.action(c.run),
	}
	dataFlag(cmd, &c.dataSpec, "data", "the data")
	a.modelFlags(cmd)
	a.deviceFlag(cmd)
	threadsFlag(cmd, &c.threads)
	loadingFlags(cmd, &c.loading, usualWorkers)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}

func (c *evalCommand) run(ctx context.Context, args []string) error {
	path := args[0]
	m, err := c.loadModel(ctx, path)
	if err != nil {
		return err
	}
	if err := m.CheckClassifier(); err != nil {
		return fmt.Errorf("%s: %w; gaggle predict runs any model", path, err)
	}
	d, err := c.openData(ctx, c.dataSpec, testImages)
	if err != nil {
		return err
	}
	defer d.Close()
	examples, err := recipe.Examples(ctx, d, &m.Info, c.notice)
	if err != nil {
		return err
	}

	score, err := train.Evaluate(ctx, m, examples, train.EvalConfig{
		Threads:  c.threads,
		Workers:  c.loading.WorkersOr(d.Workers()),
		MaxSkips: c.loading.MaxSkips,
	})
	if err != nil {
		return err
	}
	c.display.Clear()
	if skipped := d.Len() - score.Samples; skipped > 0 {
		c.display.Printf("warning: skipped %d damaged samples, which gaggle data check names", skipped)
	}
	if !score.Finite() {
		return fmt.Errorf("the outputs of %s are not finite", path)
	}

	result := fields{"samples": score.Samples, "accuracy": score.Accuracy, "top5": score.Top5, "loss": score.Loss}
	return c.print(result, "accuracy %.4f, top-5 %.4f, loss %.4f, on %d samples",
		score.Accuracy, score.Top5, score.Loss, score.Samples)
}
