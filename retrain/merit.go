package retrain

// This file has the score by which trials, and their epochs, compete.

import (
	"context"
	"slices"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// metric names the score.
func (p *plan) metric() string {
	if p.balanced() {
		return "balanced_accuracy"
	}
	return "accuracy"
}

// scoreLive finds what a trial must keep of each class, if one is rare. It precedes the trials.
func (p *plan) scoreLive(ctx context.Context) error {
	if p.rare == nil {
		return nil
	}
	live, err := p.Registry.LoadFloat(p.Name, p.Live)
	if err != nil {
		return err
	}
	if err := live.Net.MoveTo(p.Device); err != nil {
		return err
	}
	config := train.EvalConfig{Threads: p.command.Threads, Workers: p.Data.Workers(), MaxSkips: p.MaxSkips}
	report, err := train.Classify(ctx, live, p.validation, config)
	p.liveClasses = report.Classes
	return err
}

// merit returns the score of a trial's model, given how it did on the validation rows.
func (p *plan) merit(ctx context.Context, m *models.Model, score train.Score, c train.Config) (float64, error) {
	switch {
	case !p.balanced():
		return score.Accuracy, nil
	case p.rare == nil:
		return score.Balanced, nil
	}
	config := train.EvalConfig{Threads: c.Threads, Workers: c.Workers, MaxSkips: p.ranking.Len()}
	report, err := train.Classify(ctx, m, p.ranking, config)
	if err != nil {
		return 0, err
	}
	validation := make([]train.ClassScore, len(report.Classes))
	training := make([]train.ClassScore, len(report.Classes))
	for _, answer := range report.Predictions {
		side := validation
		if _, trained := slices.BinarySearch(p.Train, p.rankingRows[answer.Row]); trained {
			side = training
		}
		side[answer.Label].Samples++
		if answer.Class == answer.Label {
			side[answer.Label].Correct++
		}
	}
	return cautiousRecall(validation, training, p.liveClasses), nil
}

// cautiousRecall is a mean of the classes' recalls. In a plain one, each of a rare class's few validation rows would
// outweigh dozens of another's, and the winner might give up an old class for one of them, only to be refused.
// So the recall on any training rows counts as a few more rows, and a class that has lost much counts as 0.
func cautiousRecall(validation, training, live []train.ClassScore) float64 {
	const trainingWorth = 4 // in validation rows
	const leastKept = 0.75  // of the live model's recall; the gate wants two thirds

	sum, count := 0.0, 0
	for class, v := range validation {
		switch t := training[class]; {
		case t.Samples > 0:
			sum += (float64(v.Correct) + trainingWorth*t.Recall()) / float64(v.Samples+trainingWorth)
		case v.Samples == 0:
			continue
		case class >= len(live) || v.Recall() >= leastKept*live[class].Recall():
			sum += v.Recall()
		}
		count++
	}
	return sum / float64(max(count, 1))
}
