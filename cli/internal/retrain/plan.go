package retrain

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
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

// chooseRows splits the rows to date, given what the first weights have seen.
// Only a job that continues from the live model leaves out what that has seen. No job validates on a tainted row.
func (p *Plan) chooseRows(history train.History) error {
	if p.FromExisting {
		p.Seen = history.Rows()
	}
	var old []int
	anyTainted := false
	for row := range p.Data.First(p.Exposed) {
		seen := p.FromExisting && history.Seen(row)
		if !seen {
			p.Samples++
		}
		switch validation := p.isValidation(row); {
		case validation && history.Tainted(row):
			anyTainted = true
		case validation:
			p.Validation = append(p.Validation, row)
		case seen:
			old = append(old, row)
		default:
			p.Train = append(p.Train, row)
		}
	}

	switch {
	case len(p.Train) == 0 && p.FromExisting:
		return nil // nothing is new
	case len(p.Train) > 0 && len(p.Validation) == 0 && anyTainted:
		start := cmp.Or(p.Init, fmt.Sprint("version ", p.Live))
		return fmt.Errorf("%s was trained on every validation row to date, "+
			"so none can score a search that starts from it", start)
	case len(p.Train) == 0 || len(p.Validation) == 0:
		return fmt.Errorf("%s has too few samples to tune on: %d for training and %d for validation",
			p.Data, len(p.Train), len(p.Validation))
	}
	replayed := p.replay(old)
	p.Replayed = len(replayed)
	p.Train = append(p.Train, replayed...)
	slices.Sort(p.Train)
	return nil
}

// isValidation reports whether a row is kept for validation. A folder's files go by their paths, since their numbers
// change as it grows.
func (p *Plan) isValidation(row int) bool {
	if files := p.Data.Folder(); files != nil {
		return data.IsValidationPath(files.Path(row))
	}
	return data.IsValidation(row)
}

// replay chooses the old rows to train on beside the new, the same share of each class. A folder's new files are
// often of a few classes, and would make a model forget the others: by default it replays a quarter of the old ones,
// or as many as are new. Rows that are appended are taken to be a fair sample. A head-only search replays all, since
// their features are cached.
func (p *Plan) replay(old []int) []int {
	files := p.Data.Folder()
	share := 0.0
	switch {
	case p.Replay != nil:
		share = *p.Replay
	case p.HeadOnly:
		share = 1
	case files != nil:
		share = max(0.25, float64(len(p.Train))/float64(len(old)))
	}

	byClass := map[int][]int{}
	for _, row := range old {
		class := 0 // only a folder knows a row's class without reading it
		if files != nil {
			class = files.Class(row)
		}
		byClass[class] = append(byClass[class], row)
	}
	var chosen []int
	for class, rows := range byClass {
		random := mix.Rand(mix.Key(p.Seed, uint64(p.Exposed)), fmt.Sprint("replay ", class))
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		count := int(math.Ceil(min(share, 1) * float64(len(rows))))
		chosen = append(chosen, rows[:count]...)
	}
	return chosen
}
