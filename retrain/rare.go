package retrain

// A few files of a new class are lost among the old rows: a model that ignores them is hardly less accurate.
// So a night that adds such a class is balanced, and so are later ones for as long as the class stays rare.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/retrain/internal/gate"
	"github.com/gaggle-ml/gaggle/train"
)

const (
	// rareKey is where a model's Config names the classes that were added, and were still rare.
	rareKey = "rare_classes"
	// A class is rare with fewer rows than this, or than half of the mean class's.
	fewRows = 40
)

// rarity is the part of a plan that concerns its rare classes. It is zero if there are none.
type rarity struct {
	rare     []string // their names
	classOf  []int    // the model's class of each row to date, or -1 if that cannot be read
	standIns []int    // the training rows of those with too few for validation, in order

	// ranking is the validation rows and any such stand-ins, on which trials are then scored.
	ranking data.Dataset[data.Example]
}

// findRare looks for rare classes among those that this night adds, and those that the live model names.
// The examples are the data, with the classes of the first model.
func (p *plan) findRare(ctx context.Context, examples data.Dataset[data.Example]) error {
	if !p.FromExisting || p.command.Unbalanced {
		return nil
	}
	names := classNames(p.first)
	wereRare, _ := p.Start.Config[rareKey].([]any)
	if len(wereRare) == 0 && len(names) <= p.Start.Architecture.Classes {
		return nil
	}
	classOf, counts, err := p.readClasses(ctx, examples)
	if err != nil {
		return err
	}
	usual := meanOfPresent(counts)
	for class, name := range names {
		added := class >= p.Start.Architecture.Classes || slices.Contains(wereRare, any(name))
		if n := counts[class]; added && n > 0 && float64(n) < max(fewRows, usual/2) {
			p.rare = append(p.rare, name)
			p.classOf = classOf
		}
	}
	return nil
}

func (p *plan) isRare(class string) bool { return slices.Contains(p.rare, class) }

// readClasses returns the class of each row to date, and how many such rows each class has.
func (p *plan) readClasses(ctx context.Context, examples data.Dataset[data.Example]) (classOf, counts []int, err error) {
	all := data.ClassesOf(examples)
	classOf = slices.Repeat([]int{-1}, examples.Len())
	counts = make([]int, p.first.Architecture.Classes)
	for row := range p.Data.First(p.Exposed) {
		var class int
		err := cmp.Or(ctx.Err(), all.Read(ctx, row, &class))
		if err != nil && !errors.Is(err, data.ErrDamaged) {
			return nil, nil, err
		}
		if err == nil && class >= 0 && class < len(counts) { // training reports any other row, or skips it
			classOf[row] = class
			counts[class]++
		}
	}
	return classOf, counts, nil
}

// meanOfPresent returns the mean of the counts that are not 0.
func meanOfPresent(counts []int) float64 {
	sum, present := 0, 0
	for _, n := range counts {
		sum += n
		present += min(n, 1)
	}
	return float64(sum) / float64(max(present, 1))
}

// chooseStandIns finds the rare classes whose validation rows are too few to show whether they were learnt.
func (p *plan) chooseStandIns(examples data.Dataset[data.Example]) {
	if p.rare == nil {
		return
	}
	validated := map[int]int{}
	for _, row := range p.Validation {
		validated[p.classOf[row]]++
	}
	short := map[int]bool{}
	for class, name := range classNames(p.first) {
		short[class] = validated[class] < gate.NewClassRows && p.isRare(name)
	}
	for _, row := range p.Train {
		if short[p.classOf[row]] {
			p.standIns = append(p.standIns, row)
		}
	}
	if p.standIns != nil {
		p.ranking = data.Subset(examples, p.rankingRows())
	}
}

func (p *plan) rankingRows() []int {
	rows := slices.Concat(p.Validation, p.standIns)
	slices.Sort(rows)
	return rows
}

// balanced reports whether the night weights its classes alike, and judges by balanced accuracy.
func (p *plan) balanced() bool { return p.Balance || p.rare != nil }

// metric names what trials are scored by.
func (p *plan) metric() string {
	if p.balanced() {
		return "balanced_accuracy"
	}
	return "accuracy"
}

// merit returns that for a trial's model, given its score on the validation rows.
func (p *plan) merit(ctx context.Context, m *models.Model, score train.Score, c train.Config) (float64, error) {
	switch {
	case !p.balanced():
		return score.Accuracy, nil
	case p.ranking == nil:
		return score.Balanced, nil
	}
	config := train.EvalConfig{Threads: c.Threads, Workers: c.Workers, MaxSkips: p.ranking.Len()}
	report, err := train.Classify(ctx, m, p.ranking, config)
	return report.Balanced, err
}

// noteBalance records in a trial's model what a later night inherits.
func (p *plan) noteBalance(m *models.Model) {
	if p.Balance {
		m.Config[night.BalanceKey] = true
	}
	if p.rare != nil {
		m.Config[rareKey] = p.rare
	}
}

// announceRare says why a night is balanced.
func (p *plan) announceRare() {
	if p.rare != nil {
		p.Notice(fmt.Sprintf("There are few samples of %s, so each class gets the same weight, "+
			"and models are judged by balanced accuracy.", classes.List(p.rare)))
	}
	if p.standIns != nil {
		p.Notice(fmt.Sprintf("warning: fewer than %d rows validate such a class, so its training rows are scored too, "+
			"which flatters it.", gate.NewClassRows))
	}
}
