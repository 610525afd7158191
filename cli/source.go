package cli

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/source"
)

// The values of the argument test of openData and sourceConfig.
const (
	trainingImages = false
	testImages     = true
)

// openData opens the training or the test images of a dataset, as the command's flags say.
func (a *app) openData(ctx context.Context, spec string, test bool) (*source.Dataset, error) {
	defer a.display.Clear()
	return source.Open(ctx, spec, a.sourceConfig(test))
}

// identifyFiles finds the digests of a folder's files with a progress bar, before anything waits for them in silence.
func (a *app) identifyFiles(ctx context.Context, d *source.Dataset) error {
	if d.Listing() == nil {
		return nil
	}
	defer a.display.Clear()
	_, err := d.Listing().Digests(ctx, func(done, total int) {
		a.showProgress(source.Progress{Task: "identifying", Done: int64(done), Total: int64(total)})
	})
	return err
}

// sourceConfig returns the flags' settings for reading data, with callbacks that report to the display.
func (a *app) sourceConfig(test bool) source.Config {
	config := a.sources
	config.Test = test
	config.Notice = a.notice
	config.Progress = a.showProgress
	config.Shards.Progress = a.showFetch
	return config
}

// showProgress shows a long task on a dataset, such as its download.
func (a *app) showProgress(p source.Progress) {
	if !a.display.Due() {
		return
	}
	detail := fmt.Sprintf("%d of %d samples", p.Done, p.Total)
	if p.Bytes {
		detail = fmt.Sprintf("%.1f of %.1f MB", megabytes(p.Done), megabytes(p.Total))
	}
	a.display.Progress(p.Task, p.Done, p.Total, detail)
}

// showFetch shows the download of a shard, whose total size may not be known.
func (a *app) showFetch(shard string, done, total int64) {
	if done == total {
		a.display.Clear()
		return
	}
	if a.display.Due() {
		detail := fmt.Sprintf("%.1f MB", megabytes(done))
		a.display.Progress("fetching "+term.Plain(shard), done, max(total, done), detail)
	}
}

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

func isHDF5(spec string) bool {
	kind, _ := source.KindOf(spec)
	return kind == source.HDF5
}
