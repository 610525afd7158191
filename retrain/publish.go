package retrain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Result says what a night did.
type Result struct {
	// Outcome says whether the winner went live. If nothing was new, there is no winner, and its Version is 0.
	registry.Outcome
	Compared int // the samples on which the winner and the live model were scored

	Samples  int // that were new to the model that the night started from
	Replayed int // the old samples that were trained on again

	Winner tune.Status
	Trials []tune.Status
}

// Run searches, or resumes the search, and publishes the winner.
func (p *plan) Run(ctx context.Context) (Result, error) {
	best, err := p.search(ctx)
	if err != nil {
		return Result{}, err
	}
	r := Result{Winner: best.Status, Trials: best.Trials}
	trained, err := models.Load(best.Dir)
	if err != nil {
		return r, fmt.Errorf("the best trial's model: %w", err)
	}
	winner := trained
	if p.HeadOnly {
		r.Winner.BestStep = int(trained.Metrics["epochs"]) // a later epoch may have won a tie
		winner, err = p.join(ctx, trained)
		if err != nil {
			return r, err
		}
	}

	compare := func(ctx context.Context, winner, live *models.Model) (float64, float64, error) {
		rows, err := p.fairRows(ctx, winner, live)
		if err != nil {
			return 0, 0, err
		}
		r.Compared = len(rows)
		winnerScore, err := p.accuracy(ctx, trained, rows) // a head spares hashing the backbone again
		if err != nil {
			return 0, 0, err
		}
		liveScore, err := p.accuracy(ctx, live, rows)
		return winnerScore, liveScore, err
	}
	rule := registry.Rule{Compare: compare, Force: p.Force, Once: true}
	r.Outcome, err = p.Registry.Publish(ctx, p.Name, winner, rule)
	return r, err
}

// fairRows returns all the validation rows to date that neither model was trained on.
func (p *plan) fairRows(ctx context.Context, both ...*models.Model) ([]int, error) {
	rows := slices.Clone(p.Validation)
	for _, m := range both {
		history, err := train.HistoryOf(ctx, &m.Info, p.Data)
		if err != nil {
			return nil, err
		}
		rows = slices.DeleteFunc(rows, history.Tainted)
	}
	if len(rows) == 0 {
		return nil, errors.New("it was trained on every validation row")
	}
	return rows, nil
}

// accuracy scores a model on some validation rows. A row counts as wrong if the model lacks its class.
// After a head-only search, a model with the same backbone is scored on the features, and reads no image.
func (p *plan) accuracy(ctx context.Context, m *models.Model, rows []int) (float64, error) {
	if err := m.Net.MoveTo(p.Device); err != nil {
		return 0, err
	}
	examples := data.Subset(p.Data, rows)
	if p.HeadOnly {
		examples = p.heads.validation.Subset(positions(rows, p.Validation))
	}
	examples = train.MatchKnownClasses(examples, &m.Info)
	score, err := train.Evaluate(ctx, m, examples, train.EvalConfig{Workers: p.Data.Workers(), MaxSkips: len(rows)})
	correct := math.Round(score.Accuracy * float64(score.Samples))
	return correct / float64(len(rows)), err
}
