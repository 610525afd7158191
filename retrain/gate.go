package retrain

// This file scores a night's winner beside the live model, and applies the gate's rules to them.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain/internal/gate"
	"github.com/gaggle-ml/gaggle/train"
)

// A judge gives a registry its rule for one winner, and keeps what it found.
type judge struct {
	*plan
	trained *models.Model // the winner, or only its head, which spares hashing the backbone again
	isHead  bool          // so the rows' features are needed

	card    *scorecard
	figures Figures
	reasons []string
}

// compare scores both models on the rows that neither was trained on, and returns their totals.
func (j *judge) compare(ctx context.Context, winner, live *models.Model) (winnerTotal, liveTotal float64, err error) {
	card, err := j.score(ctx, winner, live)
	if err != nil {
		return 0, 0, err
	}
	if len(card.scored()) == 0 {
		return 0, 0, errors.New("it was trained on every validation row")
	}
	mine, previous := card.figures()
	if err := j.addNewClasses(ctx, card, live); err != nil {
		return 0, 0, err
	}
	if j.curated == nil { // a curated set alone gives the totals
		mine, previous = card.figures()
	}

	mine.Previous = previous
	mine.PreviousVersion, err = j.Registry.Live(j.Name)
	if err != nil {
		return 0, 0, err
	}
	j.card, j.figures = card, *mine
	return j.total(mine), j.total(previous), nil
}

// total returns the one figure by which two models are compared.
func (j *judge) total(f *Figures) float64 {
	if j.balanced() {
		return f.BalancedAccuracy
	}
	return f.Accuracy
}

// verdict applies the rules other than that of the totals. A winner that was not compared is scored alone.
func (j *judge) verdict(ctx context.Context, winner, _ *models.Model) (registry.Verdict, error) {
	if j.figures.Previous == nil {
		card, err := j.score(ctx, winner, nil)
		if err != nil {
			return registry.Verdict{}, err
		}
		mine, _ := card.figures()
		j.card, j.figures = card, *mine
	}
	warnOf := j.card.classes // even those with no rows, which a winner is free to forget
	if j.curated != nil {
		warnOf = j.card.scored() // checkCurated has named the others
	}
	if warning := gate.Warning(warnOf); warning != "" {
		j.Notice(warning)
	}

	if j.startWasRolledBack() {
		j.reasons = append(j.reasons, fmt.Sprintf("it continues version %d, which was rolled back meanwhile", j.Live))
	}
	if previous := j.figures.Previous; previous != nil {
		const rounding = 1e-9
		lead := j.total(&j.figures) - j.total(previous)
		if lead >= 0 && lead < j.Margin-rounding { // the registry refuses one that is worse
			j.reasons = append(j.reasons, fmt.Sprintf("its lead over version %d is %.4f, less than the margin of %v",
				j.figures.PreviousVersion, lead, j.Margin))
		}
	}
	if j.figures.Samples == 0 && j.MinRecall > 0 {
		j.reasons = append(j.reasons, "there is no row on which to check its recall")
	}
	unchecked, err := j.uncheckedClasses()
	if err != nil {
		return registry.Verdict{}, err
	}
	if len(unchecked) > 0 {
		j.reasons = append(j.reasons, fmt.Sprintf("it may have forgotten %s: version %d was judged on that, "+
			"and the data now has no samples of it", classes.List(unchecked), j.Live))
	}
	j.reasons = append(j.reasons, gate.Reasons(j.card.scored(), j.MinRecall)...)
	return registry.Verdict{Reasons: j.reasons, Figures: j.figures}, nil
}

// score counts what the winner, and the live model unless that is nil, make of the rows that judge them.
func (j *judge) score(ctx context.Context, winner, live *models.Model) (*scorecard, error) {
	card := newScorecard()
	scored := []*models.Model{winner}
	for _, name := range classNames(winner) {
		card.class(name)
	}
	if live != nil {
		scored = append(scored, live)
		match := classes.Find(classNames(winner), classNames(live))
		for class, name := range classNames(winner) {
			if match.Found > 0 { // else they match by position
				class = match.Numbers[class]
			}
			card.class(name).New = class >= live.ClassCount()
		}
	}
	rows, err := j.judges(ctx, scored...)
	if err != nil {
		return nil, err
	}

	if j.curated == nil {
		return card, j.countValidation(ctx, card, rows, live)
	}
	if left := j.curated.Len() - len(rows); left > 0 {
		j.Notice(fmt.Sprintf("warning: a model was trained on %d of the %d samples of %s, so those do not judge.",
			left, j.curated.Len(), j.curated))
	}
	known := map[string]bool{} // a class that neither model has says nothing of them
	for _, m := range scored {
		for _, name := range classNames(m) {
			known[name] = true
		}
	}
	return card, j.count(ctx, card, data.Subset(j.curated, rows), live, func(name string) bool { return known[name] })
}

// countValidation is count for some of the data's validation rows, among which it tells the old from the new.
func (j *judge) countValidation(ctx context.Context, card *scorecard, rows []int, live *models.Model) error {
	examples := data.Subset(j.Data, rows)
	if j.isHead {
		examples = j.heads.validation.Subset(positions(rows, j.Validation))
	}
	if live != nil {
		history, err := j.history(ctx, &live.Info, j.Data)
		if err != nil {
			return err
		}
		card.isOld = func(i int) bool { return history.Seen(rows[i]) }
		defer func() { card.isOld = nil }()
	}
	return j.count(ctx, card, examples, live, func(string) bool { return true })
}

// addNewClasses finds more rows for each new class that has too few to show that it was learnt at all: the data's
// validation rows if a curated set left those out, and training rows if they are too few as well.
func (j *judge) addNewClasses(ctx context.Context, card *scorecard, live *models.Model) error {
	short := map[string]bool{}
	for _, c := range card.classes {
		if c.New && c.Rows < gate.NewClassRows {
			short[c.Name] = true
		}
	}
	if len(short) == 0 {
		return nil
	}
	rows := slices.Clone(j.standIns)
	if j.curated != nil {
		rows = append(rows, j.Validation...)
		slices.Sort(rows)
	}
	return j.count(ctx, card, data.Subset(j.Data, rows), live, func(name string) bool { return short[name] })
}

// count runs the winner, and any live model, on some rows, and adds those of the wanted classes to a scorecard.
// After a head-only search, a model with the same backbone is scored on their features, which are cached.
func (j *judge) count(
	ctx context.Context, card *scorecard, d data.Dataset[data.Example], live *models.Model, wanted func(string) bool,
) error {
	if d.Len() == 0 {
		return nil
	}
	if _, extracted := d.(*train.Features); j.isHead && !extracted {
		var err error
		d, err = train.Extract(ctx, j.first, d, train.ExtractConfig{Workers: j.Data.Workers(), MaxSkips: d.Len()})
		if err != nil {
			return err
		}
	}
	winnerReport, err := j.classify(ctx, j.trained, d)
	if err != nil {
		return err
	}
	if skipped := d.Len() - len(winnerReport.Predictions); skipped > 0 {
		j.Notice(fmt.Sprintf("warning: %d of the %d rows that judge the winner are damaged, and were left out.",
			skipped, d.Len()))
	}
	var liveReport *train.Report
	if live != nil {
		liveReport, err = j.classify(ctx, live, d)
		if err != nil {
			return err
		}
	}
	card.add(winnerReport, liveReport, wanted)
	return nil
}

func (j *judge) classify(ctx context.Context, m *models.Model, d data.Dataset[data.Example]) (*train.Report, error) {
	if !link.StaysOnCPU(m.Net) {
		if err := m.Net.MoveTo(j.Device); err != nil {
			return nil, err
		}
	}
	named := *m
	named.Labels = classNames(m) // so that a class without a name matches a folder that is named by its number
	report, err := train.Classify(ctx, &named, d, train.EvalConfig{Workers: j.Data.Workers(), MaxSkips: d.Len()})
	return &report, err
}

func classNames(m *models.Model) []string { return classes.Names(m.Labels, m.ClassCount()) }

// overridden returns what would have kept the winner from going live, had it not been forced.
func (j *judge) overridden(o registry.Outcome) []string {
	unforced := registry.Outcome{
		Previous: o.Previous, Score: o.Score, PreviousScore: o.PreviousScore, NotCompared: o.NotCompared,
	}
	return append(unforced.Reasons(), j.reasons...)
}
