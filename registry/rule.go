package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
)

// A Rule decides whether a new version replaces the live one. If nothing is live, it does unless Judge objects.
// No rule overrides a pin.
type Rule struct {
	// Compare scores both models on the same samples, higher being better. The new one goes live unless it is
	// worse. If Compare is nil or fails, or the live version cannot be read, the new one is only stored.
	Compare func(ctx context.Context, candidate, live *models.Model) (candidateScore, liveScore float64, err error)
	Force   bool // go live whatever Compare and Judge say
	// Once marks a job that is repeated, and keeps it from storing copies. If the model does not go live, and was rolled
	// back or has the weights of the newest version, which is not live either, Publish stores nothing and returns that
	// version. Force brings back a model that was rolled back only without Once.
	Once bool

	// Judge, if set, is called after Compare, and any reason that it gives, or an error, keeps the model from going
	// live. If no version is live, or that cannot be read, live is nil. The verdict is stored with the version.
	Judge func(ctx context.Context, candidate, live *models.Model) (Verdict, error)
	// Inputs, if set, identifies all that the model was made from, such as by a hash of its data and settings.
	// A rollback then holds back any model with the same Inputs, as it does one with the same weights.
	Inputs string

	// Float, if set, is what the model was quantized from. It is kept as long as the version, for [Registry.LoadFloat].
	Float *models.Model
}

// An Outcome says what Publish did.
type Outcome struct {
	Version  int  // the number that the model is stored under; under Once, a rolled-back one may have been pruned
	Promoted bool // whether that version went live
	Previous int  // the version that was live, or 0

	// If a version was live, either Compare gave these scores, or NotCompared says why it did not.
	Score, PreviousScore float64
	NotCompared          error

	// The reasons that the fields above do not give, a line each. They are not slices, so that outcomes stay comparable.
	held, judged string
	forced       bool // held, under Force, so that the comparison is no reason
}

// Reasons says in words why the model did not go live. It is empty if it did.
func (o Outcome) Reasons() []string {
	if o.Promoted {
		return nil
	}
	var reasons []string
	for line := range strings.Lines(o.held + o.comparison() + o.judged) {
		reasons = append(reasons, strings.TrimSuffix(line, "\n"))
	}
	return reasons
}

// comparison returns a line for what Compare holds against the model, or else "".
func (o Outcome) comparison() string {
	switch {
	case o.forced:
		return ""
	case o.NotCompared != nil:
		return line(fmt.Sprintf("it was not compared with the live version: %v", o.NotCompared))
	case o.Score >= o.PreviousScore:
		return ""
	}
	return line(fmt.Sprintf("it is worse overall: it scores %.4f, and version %d scores %.4f",
		o.Score, o.Previous, o.PreviousScore))
}

// line returns a reason as one line.
func line(reason string) string { return strings.ReplaceAll(reason, "\n", " ") + "\n" }

// apply notes in o what the rule makes of a candidate, and returns its Judge's figures.
func (rule Rule) apply(ctx context.Context, o *Outcome, candidate *models.Model, liveDir string) (figures any) {
	var live *models.Model
	if o.Previous != 0 && o.NotCompared == nil {
		live, o.NotCompared = rule.compare(ctx, o, candidate, liveDir)
	}
	if rule.Judge == nil {
		return nil
	}
	verdict, err := rule.Judge(ctx, candidate, live)
	if err != nil {
		verdict = Verdict{Reasons: []string{fmt.Sprintf("it could not be judged: %v", err)}}
	}
	if !rule.Force {
		for _, reason := range verdict.Reasons {
			o.judged += line(reason)
		}
	}
	return verdict.Figures
}

// compare loads the live version if the rule needs it, and notes Compare's scores in o.
func (rule Rule) compare(
	ctx context.Context, o *Outcome, candidate *models.Model, liveDir string,
) (live *models.Model, err error) {
	if rule.Compare != nil || rule.Judge != nil {
		live, err = candidate.LoadLike(liveDir)
		if err != nil {
			return nil, err
		}
	}
	if rule.Compare == nil {
		return live, errors.New("there is nothing to compare them on")
	}
	o.Score, o.PreviousScore, err = rule.Compare(ctx, candidate, live)
	return live, err
}
