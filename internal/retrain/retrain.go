// Package retrain is the daily cycle: search for a model on the data to date, store the winner, and make it live
// unless it is worse than the live one.
package retrain

import (
	"context"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/source"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Job is one day's work.
type Job struct {
	Data         *source.Source
	Day          *int // nil means that all rows are there
	Registry     registry.Registry
	Name, Model  string
	FromExisting bool // start from the live model, and train on the rows that it has not seen
	Force        bool

	Trials, Epochs, Parallel int
	Seed                     uint64
	Out                      string // the search's folder; by default, one in the registry that the job's inputs name

	Observe func(tune.Status)
}

// A Plan is a job whose inputs have been read and checked.
type Plan struct {
	Job
	Exposed           int   // the rows that are there today
	Seen              int   // the rows that the model it starts from has seen
	Samples           int   // of those, the ones that are new to the search
	Train, Validation []int // rows; with none to train on, there is nothing to run

	Live  int           // the version when the plan was made, or 0
	Start *models.Model // that version, if the job starts from it
}

// exposed returns how many of n rows have arrived by a day: 30% at first, and 7% more each day.
func exposed(n int, day *int) int {
	if day == nil {
		return n
	}
	return (n*(30+7*min(*day, 10)) + 99) / 100
}

// rows returns the rows from first up to end that are, or are not, kept for validation.
func rows(first, end int, validation bool) (rows []int) {
	for row := first; row < end; row++ {
		if data.IsValidation(row) == validation {
			rows = append(rows, row)
		}
	}
	return rows
}

// LiveModel returns the version that a job would continue from.
func LiveModel(r registry.Registry, name string) (int, *models.Model, error) {
	version, err := r.Live(name)
	if errors.Is(err, registry.ErrNoLive) {
		return 0, nil, fmt.Errorf("there is %w to continue from: run with --from-scratch first", err)
	} else if err != nil {
		return 0, nil, err
	}
	m, err := models.Load(r.Path(name, version))
	return version, m, err
}

// Plan chooses the job's rows.
func (j Job) Plan(ctx context.Context) (*Plan, error) {
	p := &Plan{Job: j, Exposed: exposed(j.Data.Len(), j.Day)}
	var seen models.Seen
	var err error
	if j.FromExisting {
		if p.Live, p.Start, err = LiveModel(j.Registry, j.Name); err == nil {
			seen, err = j.Data.SeenBy(ctx, p.Start)
		}
		if err == nil {
			err = j.Data.Fits(&p.Start.Info)
		}
	} else {
		p.Live, _ = j.Registry.Live(j.Name) // Publish reports one that cannot be read
		_, err = j.Data.NewModel(models.Architecture{Name: j.Model}, 0)
	}
	if err != nil {
		return nil, err
	}
	p.Seen, p.Samples = seen.Rows, max(0, p.Exposed-seen.Rows)
	p.Train, p.Validation = rows(seen.Rows, p.Exposed, false), rows(seen.Tainted, p.Exposed, true)
	if len(p.Train) > 0 && len(p.Validation) == 0 && seen.Tainted > 0 {
		return nil, fmt.Errorf("version %d was trained on every validation row to date, so none can score a search that starts from it", p.Live)
	}
	if len(p.Train) == 0 && !j.FromExisting || len(p.Train) > 0 && len(p.Validation) == 0 {
		return nil, fmt.Errorf("%s has too few samples to tune on: %d for training and %d for validation", j.Data.Spec, len(p.Train), len(p.Validation))
	}
	return p, nil
}

// A Result says what a job did.
type Result struct {
	Winner   tune.Status
	Epochs   int // of all trials
	Compared int // the rows on which the winner and the live model were scored
	registry.Outcome
}

// Run searches, or resumes the search, and publishes the winner.
func (p *Plan) Run(ctx context.Context) (Result, error) {
	best, err := p.search(ctx)
	if err != nil {
		return Result{}, err
	}
	r := Result{Winner: best.Status}
	for _, t := range best.Trials {
		r.Epochs += t.Steps
	}
	winner, err := models.Load(best.Dir)
	if err != nil {
		return r, fmt.Errorf("the best trial's model: %w", err)
	}
	r.Outcome, err = p.Registry.Publish(ctx, p.Name, winner, registry.Rule{
		Force: p.Force, Once: true,
		Compare: func(ctx context.Context, winner, live *models.Model) (a, b float64, err error) {
			fair, err := p.fairRows(ctx, winner, live)
			if err != nil {
				return 0, 0, err
			}
			r.Compared = fair.Len()
			if a, err = accuracy(ctx, winner, fair); err == nil {
				b, err = accuracy(ctx, live, fair)
			}
			return a, b, err
		},
	})
	return r, err
}

// fairRows returns all the validation rows to date that neither model was trained on.
func (p *Plan) fairRows(ctx context.Context, both ...*models.Model) (data.Dataset[data.Example], error) {
	first := 0
	for _, m := range both {
		seen, err := p.Data.SeenBy(ctx, m)
		if err != nil {
			return nil, err
		}
		first = max(first, seen.Tainted)
	}
	fair := rows(first, p.Exposed, true)
	if len(fair) == 0 {
		return nil, errors.New("it was trained on every validation row")
	}
	return data.Subset(p.Data.Dataset, fair), nil
}

func accuracy(ctx context.Context, m *models.Model, d data.Dataset[data.Example]) (float64, error) {
	score, err := train.Evaluate(ctx, m, d, train.EvalConfig{})
	return score.Accuracy, err
}
