package cli

// This file runs a day of the daily cycle and describes it, for gaggle tune and gaggle demo.

import (
	"context"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/tune"
)

// A job is a night of package retrain, as flags describe it.
type job struct {
	recipe.Search
	config       retrain.Config // run adds the settings that it shares with the recipe
	extras       night.Command  // and here, too
	fromExisting bool

	namedByDefault bool // and that name has no version yet

	begin func() // if set, it is called before each notice of the night, and at its end
}

// run runs the night.
func (j *job) run(ctx context.Context) (retrain.Result, error) {
	c := j.config
	c.Data, c.Init, c.Restart = j.Data, j.Init, !j.fromExisting
	c.HeadOnly, c.Balance, c.MaxSkips = j.HeadOnly, j.Balance, j.MaxSkips
	c.Epochs, c.Seed, c.Parallel = j.Epochs, j.Seed, j.Base.Parallel

	extras := j.extras
	extras.Recipe, extras.Threads, extras.Workers = &j.Search, j.Threads, j.Workers
	if j.Data.Kind() == source.Builtin {
		extras.Builtin = j.Data.String()
	}
	return retrain.Run(night.With(ctx, extras), c)
}

// retrain runs a day's job with a table of its trials, and returns its result as fields and as a sentence.
// If csvFile is not empty, it writes the trials there.
func (a *app) retrain(ctx context.Context, job *job, csvFile string) (result fields, summary string, err error) {
	table := newTrialTable(a.display, job.Base.Trials, "accuracy", "epoch", false)
	job.Base.Observe = table.observe
	features := &featuresProgress{display: a.display}
	job.extras.Extracting, job.extras.Extracted = features.show, features.end
	job.extras.Searching = func(metric string) {
		table.metricName = strings.ReplaceAll(metric, "_", " ")
		a.notice(job.DescribeSearch())
		if job.namedByDefault {
			a.display.Printf("The model will be named %s, which is the default: --name changes it.", job.config.Name)
		}
	}
	begin := func() {}
	if job.begin != nil {
		begin = job.begin
	}
	job.config.Notice = func(text string) {
		begin()
		a.notice(text)
	}
	r, err := job.run(ctx)
	table.close()
	if err != nil {
		return nil, "", err
	}
	begin() // a night with nothing new has said nothing
	if r.Version == 0 {
		return unchangedResult(job.config, r)
	}
	if csvFile != "" {
		trials := tune.Result[fields]{Trials: r.Trials}
		if err := atomicfile.Write(csvFile, trials.WriteCSV); err != nil {
			return nil, "", err
		}
	}

	a.display.Printf("Best: trial %d, epoch %d (%s)", r.Winner.Trial, r.Winner.BestStep, settingsText(r.Winner.Config))
	summary = outcomeText(job.config, r)
	if a.json && (!r.Promoted || r.Overridden != nil) { // the summary gives the reasons, and JSON takes its place
		a.noticeLines(summary)
	}
	return outcomeFields(job, r), summary, nil
}

// unchangedResult returns the result of a day with no new rows, which describes the live version.
func unchangedResult(c retrain.Config, r retrain.Result) (result fields, summary string, err error) {
	live, err := models.ReadInfo(c.Registry.Path(c.Name, r.Previous))
	if err != nil {
		return nil, "", err
	}
	result = fields{
		"name":     c.Name,
		"samples":  r.Samples,
		"accuracy": storedAccuracy(&live),
		"config":   live.Config,
		"epochs":   0,
		"version":  r.Previous,
		"promoted": false,
		"reasons":  []string{},
	}
	summary = fmt.Sprintf("There are no new samples to train on: version %d of %s stays live.", r.Previous, c.Name)
	return result, summary, nil
}

// noticeLines writes a summary to the display, which takes one line at a time.
func (a *app) noticeLines(summary string) {
	for line := range strings.SplitSeq(summary, "\n") {
		a.notice(line)
	}
}
