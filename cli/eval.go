package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/report"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// evalCommand holds the flags of gaggle eval.
type evalCommand struct {
	*app
	dataSpec string
	loading  recipe.Loading
	threads  int

	mistakesFile, reportFile string
}

func (a *app) eval() *cobra.Command {
	c := &evalCommand{app: a}
	cmd := &cobra.Command{
		Use:   "eval MODEL --data D",
		Short: "Score a classifier on a dataset's test images",
		Long: `Score a classifier on a dataset's test images, in all and by class.
The accuracy has Wilson's 95% interval. The balanced accuracy is the mean recall of the classes that have samples.
The most confident mistakes, which --mistakes and --report show first, often have the wrong label.

` + modelHelp,
		Example: `  gaggle eval models/mnist --data sample
  gaggle eval models/mnist --data photos --report report.html --mistakes mistakes.csv`,
		Args: arguments("MODEL"),
		RunE: a.action(c.run),
	}
	dataFlag(cmd, &c.dataSpec, "data", "the data")
	addFlag(cmd, &c.mistakesFile, "mistakes", "FILE.csv",
		"where to list the wrong samples, the most confident first", parseNewFile)
	addFlag(cmd, &c.reportFile, "report", "FILE.html",
		"where to write a page with the confusion matrix and pictures of mistakes", parseNewFile)
	a.modelFlags(cmd)
	a.deviceFlag(cmd)
	threadsFlag(cmd, &c.threads)
	loadingFlags(cmd, &c.loading, usualWorkers)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}

func (c *evalCommand) run(ctx context.Context, args []string) error {
	if c.reportFile != "" && filepath.Clean(c.reportFile) == filepath.Clean(c.mistakesFile) {
		return usagef("--report and --mistakes name the same file")
	}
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

	scored, err := c.classify(ctx, m, d)
	if err != nil {
		return err
	}
	c.display.Clear()
	r := &report.Report{Report: scored, Model: remote.Redact(path), Data: d, Skipped: d.Len() - scored.Samples}
	if r.Skipped > 0 {
		c.display.Printf("warning: skipped %d damaged samples, which gaggle data check names", r.Skipped)
	}
	if !r.Finite() {
		return fmt.Errorf("the outputs of %s are not finite", path)
	}
	r.Seen, err = c.warnIfTrainedOn(ctx, path, &m.Info, d)
	if err != nil {
		return err
	}

	if err := c.save(ctx, c.mistakesFile, r.WriteMistakes); err != nil {
		return err
	}
	if err := c.save(ctx, c.reportFile, r.WritePage); err != nil {
		return err
	}
	if c.json {
		return c.print(r.Result(), "")
	}
	_, err = io.WriteString(c.stdout, r.Text())
	return err
}

// classify scores a model on a dataset, all of whose classes it must have.
func (c *evalCommand) classify(ctx context.Context, m *models.Model, d *source.Dataset) (train.Report, error) {
	examples, err := recipe.Examples(ctx, d, &m.Info, c.notice)
	if err != nil {
		return train.Report{}, err
	}
	c.describeData(ctx, asData, d)
	examples = train.MatchKnownClasses(&m.Info, examples) // shards may not say beforehand which labels they have
	scored, err := train.Classify(ctx, m, examples, train.EvalConfig{
		Threads:  c.threads,
		Workers:  c.loading.WorkersOr(d.Workers()),
		MaxSkips: c.loading.MaxSkips,
	})
	if err != nil {
		return train.Report{}, err
	}

	numbers := classes.Names(nil, m.ClassCount())
	if len(m.Labels) == 0 && classes.Find(d.Labels(), numbers).Found == 0 { // then they matched by position
		for class, name := range d.Labels() {
			scored.Classes[class].Name = name
		}
	}
	return scored, nil
}

// save writes a file, unless its path is empty.
func (c *evalCommand) save(ctx context.Context, path string, write func(context.Context, io.Writer) error) error {
	if path == "" {
		return nil
	}
	if err := atomicfile.Write(path, func(w io.Writer) error { return write(ctx, w) }); err != nil {
		return err
	}
	c.display.Printf("Wrote %s.", path)
	return nil
}
