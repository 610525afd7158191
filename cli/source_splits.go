package cli

// Earlier versions of Gaggle read a folder's splits as one dataset. This file keeps their work from being misread.

import (
	"context"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// tookOneSplit reports whether a dataset is one of several splits that can be read as one, and no flag chose it.
func (a *app) tookOneSplit(d *source.Dataset) bool {
	mixable := d.Kind() == source.Shards || d.Kind() == source.Folder
	return mixable && len(d.Splits()) > 1 && a.sources.Split == ""
}

// withSplitAdvice adds to the refusal of a checkpoint that was made on other data.
func (c *trainCommand) withSplitAdvice(err error) error {
	if c.trainData == nil || !c.tookOneSplit(c.trainData) || !strings.Contains(err.Error(), "data is ") {
		return err
	}
	return fmt.Errorf("%w (if an earlier version began it on all the splits, --split all resumes it)", err)
}

// checkLiveSplit refuses one split of shards whose rows the live model has numbered over all of them.
// It would take new rows for old ones, or be scored on some that it was trained on.
func (t *tuneCommand) checkLiveSplit(ctx context.Context) error {
	d := t.job.Data
	if d.Kind() != source.Shards || !t.tookOneSplit(d) {
		return nil
	}
	live, err := liveInfo(t.job.config.Registry, t.job.config.Name)
	if err != nil {
		return nil //nolint:nilerr // the night reports it, if it needs a live model
	}
	if rows := rowsSeen(ctx, &live, d); rows > 0 && rows <= d.Len() {
		return nil
	}

	config := t.sourceConfig(trainingImages)
	config.Split = source.AllSplits
	whole, err := source.Open(ctx, t.dataSpec, config)
	if err != nil {
		return nil //nolint:nilerr // so it cannot have been read that way
	}
	defer whole.Close()
	if rowsSeen(ctx, &live, whole) == 0 {
		return nil
	}
	return fmt.Errorf("the live model was trained on all the splits of %s, and knows their rows by number: "+
		"go on with --split all, or begin again on the split %s under another --name", d, d.Split())
}

// rowsSeen returns how many leading rows of a dataset a model is known to have seen.
func rowsSeen(ctx context.Context, m *models.Info, d *source.Dataset) int {
	history, _ := train.HistoryOf(ctx, m, d) // the night reports a damaged record
	return history.Rows()
}
