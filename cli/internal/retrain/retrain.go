// Package retrain is the daily cycle: search for a model on the data to date, store the winner, and make it live
// unless it is worse than the live one.
package retrain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/source"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Job is one day's work.
type Job struct {
	Data         *source.Source
	Day          *int // nil means that all rows are there
	Registry     registry.Registry
	Name         string
	FromExisting bool     // start from the live model, and train on the rows that it has not seen
	Replay       *float64 // the share of the rows seen that it also trains on; nil means the default
	Force        bool

	recipe.Recipe
	Fixed map[string]bool // the settings of the space that keep the recipe's values

	// Study gets the rest from the job. By default its space is the architecture's, and its folder is one in the
	// registry that the job's inputs name.
	Study   tune.Study[settings]
	SpaceID string        // tells its space from others
	Remote  *tune.Command // if set, it makes this job again, and trials are runs of it
	Device  nn.Device     // for the trials and the comparison that run in this process; nil means the CPU

	Notice func(string)
}

// A Plan is a job whose inputs have been read and checked.
type Plan struct {
	Job
	Exposed           int   // the rows that are there today
	Seen              int   // the leading rows that the model it starts from has seen
	Samples           int   // of those, the ones that are new to the search
	Train, Validation []int // rows; with none to train on, there is nothing to run

	Live  int           // the version when the plan was made, or 0
	Start *models.Model // that version, if the job starts from it

	Replayed int           // of the rows to train on, those that are not new
	Change   string        // what the data changes in the model that it starts from
	first    *models.Model // Start or the recipe's first weights, with the data's classes
	examples data.Dataset[data.Example]
}

// exposed returns how many of n rows have arrived by a day: 30% at first, and 7% more each day.
func exposed(n int, day *int) int {
	if day == nil {
		return n
	}
	return (n*(30+7*min(*day, 10)) + 99) / 100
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
	history, err := p.begin(ctx)
	if err != nil {
		return nil, err
	}
	var old []int
	tainted := false
	for _, row := range j.Data.First(p.Exposed) {
		if !history.Seen(row) {
			p.Samples++
		}
		switch validation := j.Data.IsValidation(row); {
		case validation && history.Tainted(row):
			tainted = true
		case validation:
			p.Validation = append(p.Validation, row)
		case history.Seen(row):
			old = append(old, row)
		default:
			p.Train = append(p.Train, row)
		}
	}
	switch p.Seen = history.Rows(); {
	case len(p.Train) > 0 && len(p.Validation) == 0 && tainted:
		return nil, fmt.Errorf("version %d was trained on every validation row to date, so none can score a search that starts from it", p.Live)
	case len(p.Train) == 0 && !j.FromExisting, len(p.Train) > 0 && len(p.Validation) == 0:
		return nil, fmt.Errorf("%s has too few samples to tune on: %d for training and %d for validation", j.Data.Spec, len(p.Train), len(p.Validation))
	case len(p.Train) > 0:
		replayed := p.replay(old)
		p.Replayed, p.Train = len(replayed), slices.Sorted(slices.Values(append(p.Train, replayed...)))
	}
	return p, nil
}

// begin finds the model that the trials start from, and returns what it has seen.
func (p *Plan) begin(ctx context.Context) (history source.History, err error) {
	var from *models.Model
	if p.FromExisting {
		p.Live, p.Start, err = LiveModel(p.Registry, p.Name)
		from = p.Start
	} else {
		p.Live, _ = p.Registry.Live(p.Name) // Publish reports one that cannot be read
		from, err = p.LoadInit()
	}
	if err == nil && from != nil {
		history, err = p.Data.SeenBy(ctx, &from.Info)
	}
	if err != nil {
		return history, err
	}
	m, change, err := p.Model(ctx, p.Data, from)
	if err != nil {
		return history, err
	}
	if p.Change, p.Architecture = change, m.Architecture; from != nil {
		p.first = m
	}
	if !p.FromExisting {
		history = history.Unseen()
	}
	p.examples, err = p.Data.For(&m.Info)
	return history, err
}

// replay chooses the old rows to train on beside the new, the same share of each class. A folder's new files are
// often of a few classes, and would make a model forget the others: by default it replays a quarter of the old ones,
// or as many as are new. Rows that are appended are taken to be a fair sample.
func (p *Plan) replay(old []int) (rows []int) {
	share := 0.0
	if p.Replay != nil {
		share = *p.Replay
	} else if p.Data.IsFolder() {
		share = max(0.25, float64(len(p.Train))/float64(len(old)))
	}
	classes := map[int][]int{}
	for _, row := range old {
		classes[p.Data.Stratum(row)] = append(classes[p.Data.Stratum(row)], row)
	}
	for class, members := range classes {
		random := mix.Rand(mix.Key(p.Seed, uint64(p.Exposed)), fmt.Sprint("replay ", class))
		random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		rows = append(rows, members[:int(math.Ceil(min(share, 1)*float64(len(members))))]...)
	}
	return rows
}

// A Result says what a job did.
type Result struct {
	Winner   tune.Status
	Trials   []tune.Status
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
	r := Result{Winner: best.Status, Trials: best.Trials}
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
			r.Compared = len(fair)
			if a, err = p.accuracy(ctx, winner, fair); err == nil {
				b, err = p.accuracy(ctx, live, fair)
			}
			return a, b, err
		},
	})
	return r, err
}

// fairRows returns all the validation rows to date that neither model was trained on.
func (p *Plan) fairRows(ctx context.Context, both ...*models.Model) ([]int, error) {
	fair := slices.DeleteFunc(p.Data.First(p.Exposed), func(row int) bool { return !p.Data.IsValidation(row) })
	for _, m := range both {
		history, err := p.Data.SeenBy(ctx, &m.Info)
		if err != nil {
			return nil, err
		}
		fair = slices.DeleteFunc(fair, history.Tainted)
	}
	if len(fair) == 0 {
		return nil, errors.New("it was trained on every validation row")
	}
	return fair, nil
}

// accuracy counts a row as wrong if the model lacks its class.
func (p *Plan) accuracy(ctx context.Context, m *models.Model, rows []int) (float64, error) {
	if err := m.Net.MoveTo(p.Device); err != nil {
		return 0, err
	}
	score, err := train.Evaluate(ctx, m, data.Subset(p.Data.Lenient(&m.Info), rows), train.EvalConfig{Workers: p.Data.Workers(), MaxSkips: len(rows)})
	return math.Round(score.Accuracy*float64(score.Samples)) / float64(len(rows)), err
}
