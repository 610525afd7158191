package retrain

import (
	"context"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// A Plan is a job whose inputs have been read and checked.
type Plan struct {
	Job
	Exposed           int   // the rows that are there today
	Samples           int   // of those, the ones that are new to the search
	Seen              int   // the leading rows that the model it starts from has seen
	Train, Validation []int // rows; with none to train on, there is nothing to run
	Replayed          int   // of the rows to train on, those that are not new

	Live  int          // the version when the plan was made, or 0
	Start *models.Info // that version's, if the job starts from it
	Note  string       // what was changed in the model, or assumed, for the data's sake

	first *models.Model // the live or the recipe's first weights, with the data's classes; or nil
	heads *heads        // once a head-only search has its features

	training, validation data.Dataset[data.Example] // those rows, with the model's class numbers
}

// exposed returns how many of n rows have arrived by a day: 30% at first, and 7% more each day.
func exposed(n int, day *int) int {
	if day == nil {
		return n
	}
	percent := 30 + 7*min(*day, 10)
	return (n*percent + 99) / 100
}

// Plan chooses the job's first weights and its rows.
func (j *Job) Plan(ctx context.Context) (*Plan, error) {
	from, err := j.Load(ctx)
	if err != nil {
		return nil, err
	}
	j.from = nil // the plan holds a copy, and a model may be large

	p := &Plan{Job: *j, Exposed: exposed(j.Data.Len(), j.Day)}
	if p.FromExisting {
		info := from.Info
		p.Live, p.Start = j.live, &info
	} else {
		p.Live, _ = p.Registry.Live(p.Name) // Publish reports one that cannot be read
	}
	var history train.History
	if from != nil {
		history, err = train.HistoryOf(ctx, &from.Info, p.Data)
		if err != nil {
			return nil, err
		}
	}

	m, note, err := p.Model(ctx, p.Data, from)
	if err != nil {
		return nil, err
	}
	if err := p.Suit(m, from != nil); err != nil {
		return nil, err
	}
	p.Note = note
	p.Architecture = m.Architecture
	if from != nil {
		p.first = m
	}
	examples, err := recipe.Examples(ctx, p.Data, &m.Info, p.Notice)
	if err != nil {
		return nil, err
	}
	if err := p.chooseRows(history); err != nil {
		return nil, err
	}
	p.training = data.Subset(examples, p.Train)
	p.validation = data.Subset(examples, p.Validation)
	return p, nil
}
