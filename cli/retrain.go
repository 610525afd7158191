package cli

// This file runs a day of the daily cycle and describes it, for gaggle tune and gaggle demo.

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/cli/internal/retrain"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tune"
)

// retrain runs a day's job with a table of its trials, and returns its result as fields and as a sentence.
// If csvFile is not empty, it writes the trials there.
func (a *app) retrain(
	ctx context.Context, job *retrain.Job, csvFile string,
) (result fields, summary string, err error) {
	table := newTrialTable(a.display, job.Study.Trials, "accuracy", "epoch", false)
	job.Study.Observe = table.observe
	features := &featuresProgress{display: a.display}
	job.Extracting, job.Extracted = features.show, features.end
	plan, err := job.Plan(ctx)
	if err != nil {
		return nil, "", err
	}
	if plan.Seen > job.Data.Len() {
		a.display.Printf("warning: version %d has seen %d rows of this data, which now has only %d. "+
			"Rows are known by number, so new ones must be appended.", plan.Live, plan.Seen, job.Data.Len())
	}
	if len(plan.Train) == 0 {
		summary = fmt.Sprintf("There are no new samples to train on: version %d of %s stays live.", plan.Live, job.Name)
		return unchangedFields(plan), summary, nil
	}

	a.announcePlan(plan)
	r, err := plan.Run(ctx)
	table.close()
	if err != nil {
		return nil, "", err
	}
	if csvFile != "" {
		trials := tune.Result[fields]{Trials: r.Trials}
		if err := atomicfile.Write(csvFile, trials.WriteCSV); err != nil {
			return nil, "", err
		}
	}

	a.display.Printf("Best: trial %d, epoch %d (%s)", r.Winner.Trial, r.Winner.BestStep, settingsText(r.Winner.Config))
	summary = outcomeText(job, r)
	if a.json && !r.Promoted { // the summary says how to promote it, and JSON takes its place on standard output
		a.notice(summary)
	}
	return outcomeFields(plan, r), summary, nil
}

// announcePlan says what a search starts from, and on how many rows.
func (a *app) announcePlan(plan *retrain.Plan) {
	if plan.Start == nil {
		a.display.Printf("Searching from %s, with %d training and %d validation rows.",
			cmp.Or(plan.Init, "scratch"), len(plan.Train), len(plan.Validation))
	} else {
		a.display.Printf("Continuing from version %d, with %d new training rows, %d replayed and %d for validation.",
			plan.Live, len(plan.Train)-plan.Replayed, plan.Replayed, len(plan.Validation))
	}
	if plan.Note != "" {
		a.notice(plan.Note)
	}
	a.notice(plan.DescribeSearch())
}

// unchangedFields returns the result of a day with no new rows, which describes the live version.
func unchangedFields(plan *retrain.Plan) fields {
	return fields{
		"name":     plan.Name,
		"samples":  plan.Samples,
		"accuracy": storedAccuracy(plan.Start),
		"config":   plan.Start.Config,
		"epochs":   0,
		"version":  plan.Live,
		"promoted": false,
	}
}

// outcomeFields returns the result of a search.
func outcomeFields(plan *retrain.Plan, r retrain.Result) fields {
	result := fields{
		"name":     plan.Name,
		"samples":  plan.Samples,
		"accuracy": r.Winner.Score,
		"config":   r.Winner.Config,
		"epochs":   r.Epochs,
		"version":  r.Version,
		"promoted": r.Promoted,
	}
	if plan.Start != nil {
		result["replayed"] = plan.Replayed
	}
	if r.Previous != 0 && r.NotCompared == nil {
		result["comparison"] = fields{
			"samples":           r.Compared,
			"accuracy":          r.Score,
			"previous_version":  r.Previous,
			"previous_accuracy": r.PreviousScore,
		}
	}
	return result
}

// outcomeText says whether a search's winner went live, and how it compared with the version that was.
func outcomeText(job *retrain.Job, r retrain.Result) string {
	state := "live"
	if !r.Promoted {
		state = "stored but not promoted"
	}

	var accuracy string
	switch {
	case r.NotCompared != nil:
		accuracy = fmt.Sprintf("%.4f, not compared with the previous live version: %v", r.Winner.Score, r.NotCompared)
	case r.Previous != 0:
		accuracy = fmt.Sprintf("%.4f to version %d's %.4f, on %d rows", r.Score, r.Previous, r.PreviousScore, r.Compared)
	default:
		accuracy = fmt.Sprintf("%.4f", r.Winner.Score)
	}

	text := fmt.Sprintf("Version %d of %s is %s: accuracy %s.", r.Version, job.Name, state, accuracy)
	if !r.Promoted {
		text += fmt.Sprintf(" To make it live anyway: gaggle models promote %d --name %s --model-dir %s",
			r.Version, job.Name, shellQuote(job.Registry.Dir))
	}
	return text
}
