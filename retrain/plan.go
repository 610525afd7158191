package retrain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
)

// A plan is a night whose inputs have been read and checked.
type plan struct {
	Config                // with its defaults filled in
	command night.Command // the zero one, unless the command runs the night
	recipe  recipe

	Data    dataset // the Config's
	curated dataset // the Config's Validation, or nil

	Exposed           int   // the rows that are there today
	Samples           int   // of those, the ones that are new to the search
	Seen              int   // the leading rows that the model it starts from has seen
	Train, Validation []int // rows; with none to train on, there is nothing to run
	Replayed          int   // of the rows to train on, those that are not new

	Live         int          // the version when the plan was made, or 0
	FromExisting bool         // whether the night continues from that version
	Start        *models.Info // that version's, if so

	architecture models.Architecture
	note         string        // what was changed in the model, or assumed, for the data's sake
	first        *models.Model // the live or the recipe's first weights, with the data's classes; or nil
	heads        *heads        // once a head-only search has its features

	split    split
	withheld []int   // the rows to date that the curated set has too
	copies   [][]int // for each curated row, those of the data that have its image

	training, validation data.Dataset[data.Example] // those rows, with the model's class numbers

	rarity
}

// newPlan chooses a night's first weights and its rows.
func newPlan(ctx context.Context, c Config) (*plan, error) {
	c.Name = cmp.Or(c.Name, "model")
	c.Epochs = cmp.Or(c.Epochs, 10)
	c.Notice = withoutRepeats(c.Notice) // each trial meets the same damaged samples
	if err := registry.CheckName(c.Name); err != nil {
		return nil, err
	}
	p := &plan{Config: c, command: night.From(ctx), Data: asDataset(c.Data), curated: asDataset(c.Validation)}
	p.Exposed = exposed(p.Data.Len(), p.command.Day)
	if p.command.Recipe != nil {
		p.recipe = p.command.Recipe.(recipe)
	} else {
		p.recipe = &programRecipe{config: c, data: p.Data}
	}

	from, err := p.load(ctx)
	if err != nil {
		return nil, err
	}
	start := &models.Info{}
	if from != nil {
		start = new(from.Info)
	}

	m, note, err := p.recipe.Prepare(ctx, from)
	if err != nil {
		return nil, err
	}
	if err := p.checkCurated(m); err != nil {
		return nil, err
	}
	p.note = note
	p.architecture = m.Architecture
	if from != nil {
		p.first = m
	}
	examples, err := train.MatchClasses(&m.Info, p.Data, p.Notice)
	if err != nil {
		return nil, err
	}
	if err := p.findRare(ctx, examples); err != nil {
		return nil, err
	}
	if err := p.chooseRows(ctx, start); err != nil {
		return nil, err
	}
	p.chooseRareRows(examples)
	p.training = data.Subset(examples, p.Train)
	p.validation = data.Subset(examples, p.Validation)
	return p, nil
}

// exposed returns how many of n rows have arrived by a day: 30% at first, and 7% more each day.
func exposed(n int, day *int) int {
	if day == nil {
		return n
	}
	percent := 30 + 7*min(*day, 10)
	return (n*percent + 99) / 100
}

// load finds the live version, and returns the model that the night starts from, or nil for random weights.
func (p *plan) load(ctx context.Context) (*models.Model, error) {
	var err error
	p.Live, err = p.Registry.Live(p.Name)
	if p.Restart || errors.Is(err, registry.ErrNoLive) { // Publish reports a live version that cannot be read
		return p.recipe.Load(ctx)
	}
	if err != nil {
		return nil, err
	}
	live, err := p.Registry.LoadFloat(p.Name, p.Live)
	if err != nil {
		return nil, err
	}
	p.FromExisting = true
	p.Start = new(live.Info) // a copy, which does not keep the weights in memory
	return live, nil
}

// announce says what the search starts from, and on how many rows.
func (p *plan) announce() {
	if p.Seen > p.Data.Len() {
		p.Notice(fmt.Sprintf("warning: version %d has seen %d rows of this data, which now has only %d. "+
			"Rows are known by number, so new ones must be appended.", p.Live, p.Seen, p.Data.Len()))
	}
	switch {
	case len(p.Train) == 0:
		return
	case p.FromExisting:
		p.Notice(fmt.Sprintf("Continuing from version %d of %s, "+
			"with %d new training rows, %d replayed and %d for validation.",
			p.Live, p.Name, len(p.Train)-p.Replayed, p.Replayed, p.validation.Len()))
	default:
		p.Notice(fmt.Sprintf("Searching from %s, with %d training and %d validation rows.",
			cmp.Or(remote.Redact(p.Init), "scratch"), len(p.Train), p.validation.Len()))
	}
	if p.note != "" {
		p.Notice(p.note)
	}
	p.announceAbsent()
	p.announceRare()
	if p.command.Searching != nil {
		p.command.Searching(p.metric())
	}
}

// withoutRepeats returns a function that passes each text to notice only once, unless that is nil.
// It is safe for concurrent use.
func withoutRepeats(notice func(string)) func(string) {
	var mu sync.Mutex
	said := map[string]bool{}
	return func(text string) {
		mu.Lock()
		defer mu.Unlock()
		if notice != nil && !said[text] {
			said[text] = true
			notice(text)
		}
	}
}
