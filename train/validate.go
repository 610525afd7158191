package train

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/models"
)

// validate scores the weights on any validation data, and reports whether they are the best so far.
func (t *Trainer) validate(ctx context.Context) (best bool, err error) {
	if t.validation == nil {
		t.at.Validation = Score{} // a run that was resumed may have had some
		t.setAnswers(nil)
		return false, nil
	}
	report, err := t.validationReport(ctx)
	if err != nil {
		return false, err
	}
	score := report.Score
	if !score.Finite() {
		return false, fmt.Errorf("%w: the validation loss is %v after step %d; try a lower learning rate",
			ErrDiverged, score.Loss, t.at.Steps)
	}
	t.at.Validation = score
	if t.classifiesImages() {
		t.setAnswers(report.Answers(t.model))
	}
	// A score on another number of samples is from other data, and cannot be compared.
	best = score.Samples != t.at.Best.Samples || score.beats(t.at.Best, t.loss)
	if best {
		t.at.Best = score
	}
	return best, nil
}

// setAnswers gives the model, and the next checkpoint, the record of the latest validation.
func (t *Trainer) setAnswers(a *models.Answers) { t.at.Answers, t.model.Answers = a, a }

func (t *Trainer) classifiesImages() bool {
	_, isTensors := t.validation.(*tensorRows)
	return !isTensors
}

// validationReport returns at least the score, and a classifier's predictions.
func (t *Trainer) validationReport(ctx context.Context) (Report, error) {
	c := &t.config
	config := EvalConfig{Threads: c.Threads, Workers: c.Workers, MaxSkips: c.MaxSkips, Group: c.Group}
	if c.Balance {
		return t.scored().classify(ctx, t.validation, config, nil)
	}
	var table answerTable
	if t.classifiesImages() {
		table = make(answerTable, t.validation.Len()*answerSize)
	}
	sums, err := t.scored().pass(ctx, t.validation, config, table, 0)
	return Report{Score: sums.score(), Predictions: table.predictions()}, err
}
