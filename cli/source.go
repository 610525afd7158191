package cli

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/source"
)

// The values of open's last argument.
const (
	trainingImages = false
	testImages     = true
)

// open opens the training or the test images of a dataset, as the command's flags say.
func (a *app) open(ctx context.Context, spec string, test bool) (*source.Dataset, error) {
	defer a.display.Show("")
	return source.Open(ctx, spec, a.sourceConfig(test))
}

// sourceConfig returns the flags' settings for reading data, which report to the display.
func (a *app) sourceConfig(test bool) source.Config {
	c := a.sources
	c.Test = test
	c.Notice = a.notice
	c.Progress = a.showProgress
	c.Shards.Progress = a.showFetch
	return c
}

// notice writes a line that stays.
func (a *app) notice(text string) { a.display.Printf("%s", text) }

func (a *app) showProgress(p source.Progress) {
	if !a.display.Due() {
		return
	}
	detail := fmt.Sprintf("%d of %d samples", p.Done, p.Total)
	if p.Bytes {
		detail = fmt.Sprintf("%.1f of %.1f MB", float64(p.Done)/1e6, float64(p.Total)/1e6)
	}
	a.display.Progress(p.Task, p.Done, p.Total, detail)
}

// showFetch shows the download of a shard, whose size may not be known.
func (a *app) showFetch(shard string, done, total int64) {
	if done == total {
		a.display.Show("")
	} else if a.display.Due() {
		a.display.Progress("fetching "+term.Plain(shard), done, max(total, done), fmt.Sprintf("%.1f MB", float64(done)/1e6))
	}
}
