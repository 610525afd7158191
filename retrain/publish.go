package retrain

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Result says what a night did.
type Result struct {
	// Outcome says whether the winner went live. If nothing was new, there is no winner, and its Version is 0.
	registry.Outcome
	Figures    Figures  // the winner's, and those of the live version on the same samples
	Balanced   bool     // whether the scores are balanced accuracies, and not plain ones
	Overridden []string // the reasons for refusing the winner that Force overrode

	Samples  int // that were new to the model that the night started from
	Replayed int // the old samples that were trained on again

	Quantized *quantize.Result // how the winner compares with its float weights, if it is stored in int8

	Winner tune.Status
	Trials []tune.Status
}

// Run searches, or resumes the search, and publishes the winner.
func (p *plan) Run(ctx context.Context) (Result, error) {
	best, err := p.findBest(ctx)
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

	inputs, err := p.inputs(best.id)
	if err != nil {
		return r, err
	}
	j := &judge{plan: p, trained: trained, isHead: p.HeadOnly}
	rule := registry.Rule{Inputs: inputs}
	quantized, err := p.quantized(ctx, winner, &r)
	if err != nil {
		return r, err
	}
	if quantized != nil {
		j = &judge{plan: p, trained: quantized}
		winner, rule.Float = quantized, winner
	}
	err = j.publish(ctx, winner, rule, &r)
	if err == nil {
		best.published(r.Outcome)
	}
	return r, err
}

// publish completes a rule with the gate, stores a model by it, and notes in r what became of that.
func (j *judge) publish(ctx context.Context, m *models.Model, rule registry.Rule, r *Result) (err error) {
	rule.Compare, rule.Judge, rule.Once = j.compare, j.verdict, true
	rule.Force = j.Force && !j.startWasRolledBack()
	r.Outcome, err = j.Registry.Publish(ctx, j.Name, m, rule)
	r.Figures, r.Balanced = j.figures, j.balanced()
	if r.Promoted {
		r.Overridden = j.overridden(r.Outcome)
	}
	return err
}
