package retrain

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/models"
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
	j := &judge{plan: p, trained: trained}
	force := p.Force && !p.startWasRolledBack()
	rule := registry.Rule{Compare: j.compare, Judge: j.verdict, Force: force, Once: true, Inputs: inputs}
	r.Outcome, err = p.Registry.Publish(ctx, p.Name, winner, rule)
	if err == nil {
		best.published()
	}
	r.Figures, r.Balanced = j.figures, p.balanced()
	if r.Promoted {
		r.Overridden = j.overridden(r.Outcome)
	}
	return r, err
}
