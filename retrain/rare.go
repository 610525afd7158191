package retrain

// A few files of a new class are lost among the old rows: a model that ignores them is hardly less accurate.
// So a night that adds such a class is balanced, and so are later ones for as long as the class stays rare.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	standIns []int    // the training rows of those that have too few for the gate to judge by, in order

	rankingRows []int                      // that trials are scored on: for validation, or of a rare class; in order
	ranking     data.Dataset[data.Example] // those rows, with the model's class numbers
	liveClasses []train.ClassScore         // of the live model, on the validation rows
}

// findRare looks for rare classes among those that this night adds, and those that the live model names.
// The examples are the data, with the classes of the first model.
func (p *plan) findRare(ctx context.Context, examples data.Dataset[data.Example]) error {
	if !p.FromExisting || p.command.Unbalanced {
		return nil
	}
	names := classNames(p.first)
	wereRare, _ := p.Start.Config[rareKey].([]any)
	if len(wereRare) == 0 && len(names) <= p.Start.ClassCount() {
		return nil
	}
	classOf, counts, err := p.readClasses(ctx, examples)
	if err != nil {
		return err
	}
	usual := meanOfPresent(counts)
	for class, name := range names {
		added := class >= p.Start.ClassCount() || slices.Contains(wereRare, any(name))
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

// chooseRareRows finds the rows that help to score the rare classes.
func (p *plan) chooseRareRows(examples data.Dataset[data.Example]) {
	if p.rare == nil {
		return
	}
	rare := map[int]bool{}
	for class, name := range classNames(p.first) {
		rare[class] = p.isRare(name)
	}
	validated := map[int]int{}
	for _, row := range p.Validation {
		validated[p.classOf[row]]++
	}
	p.rankingRows = slices.Clone(p.Validation)
	for _, row := range p.Train {
		class := p.classOf[row]
		if rare[class] {
			p.rankingRows = append(p.rankingRows, row)
		}
		if rare[class] && validated[class] < gate.NewClassRows {
			p.standIns = append(p.standIns, row)
		}
	}
	slices.Sort(p.rankingRows)
	p.ranking = data.Subset(examples, p.rankingRows)
}

// balanced reports whether the night weights its classes alike, and judges by balanced accuracy.
func (p *plan) balanced() bool { return p.Balance || p.rare != nil }

// noteBalance records in a trial's model what a later night inherits.
func (p *plan) noteBalance(m *models.Model) {
	if p.Balance {
		m.Config[night.BalanceKey] = true
	}
	if p.rare != nil {
		m.Config[rareKey] = p.rare
	}
}

// announceRare says why a night is balanced, and which classes have too few rows to validate them.
func (p *plan) announceRare() {
	if p.rare != nil {
		p.Notice(fmt.Sprintf("There are few samples of %s, so each class gets the same weight, "+
			"and models are judged by balanced accuracy.", classes.List(p.rare)))
	}
	if unscored := p.unscoredClasses(); len(unscored) > 0 {
		p.Notice(fmt.Sprintf("warning: there are classes none of whose files is kept for validation: %s. "+
			"One file in five is, so add a few more.", classes.List(unscored)))
	}
	if p.standIns != nil {
		p.Notice(fmt.Sprintf("warning: fewer than %d rows validate a rare class, so its training rows are scored too, "+
			"which flatters it.", gate.NewClassRows))
	}
}

// unscoredClasses returns a folder's classes that have rows to train on, and none for validation.
func (p *plan) unscoredClasses() []string {
	files := p.Data.Listing()
	if files == nil {
		return nil
	}
	unscored := map[string]bool{}
	labels := classes.Names(files.Labels(), p.architecture.Classes)
	for _, row := range p.Train {
		unscored[labels[files.Class(row)]] = true
	}
	for _, row := range p.Validation {
		delete(unscored, labels[files.Class(row)])
	}
	return slices.Sorted(maps.Keys(unscored))
}
