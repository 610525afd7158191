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

// openVal opens --val with a config for its test images. --split is for --data alone.
func (a *app) openVal(ctx context.Context, spec string, config source.Config) (*source.Dataset, error) {
	defer a.display.Clear()
	config.Split = ""
	return source.Open(ctx, spec, config)
}

// describeData says in a line what a dataset was taken to be. A command calls it once its early checks have passed.
func (a *app) describeData(ctx context.Context, role string, d *source.Dataset) {
	a.display.Printf("%s %s", role, d.Summary(ctx))
}

// The roles of describeData.
const (
	asData       = "Data"
	asValidation = "Validation data"
)

// sameSamples reports whether two datasets are one, under whatever names. An error is for their readers to report.
func sameSamples(ctx context.Context, a, b *source.Dataset) bool {
	if a.Len() != b.Len() || a.Split() != b.Split() {
		return false
	}
	digestA, errA := a.Digest(ctx, a.Len())
	digestB, errB := b.Digest(ctx, b.Len())
	return errA == nil && errB == nil && digestA == digestB
}

// identifyFiles finds the digests of listed files with a progress bar, before anything waits for them in silence.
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
