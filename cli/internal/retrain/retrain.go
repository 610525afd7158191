// Package retrain is the daily cycle: search for a model on the data to date, store the winner, and make it live
// unless it is worse than the live one.
package retrain

import (
	"context"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tune"
)

// A Job is one day's work.
type Job struct {
	Data         *source.Dataset
	Day          *int // nil means that all rows are there
	Registry     registry.Registry
	Name         string
	FromExisting bool     // start from the live model, and train on the rows that it has not seen
	Replay       *float64 // the share of the rows seen that it also trains on; nil means the default
	Force        bool

	recipe.Recipe
	Fixed map[string]bool // for the key of stored searches: of the settings that they draw, which a flag gave

	// Study gets the rest from the job. By default its space is the architecture's, and its folder is one in the
	// registry that the job's inputs name.
	Study   tune.Study[settings]
	SpaceID string        // identifies a space that the user gave
	Remote  *tune.Command // if set, it makes this job again, and trials are runs of it
	Device  nn.Device     // for the trials and the comparison that run in this process; nil means the CPU

	Notice func(string)
	// A head-only job reports on its backbone's pass as that goes, and then says how many images the cache lacked.
	Extracting func(done, total int)
	Extracted  func(computed, total int)

	from *models.Model // what Load has read, until Plan takes it
	live int           // its version, if it is the live model
}

// Load returns the model that the job starts from, or nil for random weights. It reads the model only once.
func (j *Job) Load(ctx context.Context) (*models.Model, error) {
	if j.from != nil {
		return j.from, nil
	}
	var err error
	if j.FromExisting {
		j.live, j.from, err = liveModel(j.Registry, j.Name)
	} else {
		j.from, err = j.LoadInit(ctx)
	}
	return j.from, err
}

// liveModel returns the version that a job would continue from.
func liveModel(r registry.Registry, name string) (int, *models.Model, error) {
	version, err := r.Live(name)
	if errors.Is(err, registry.ErrNoLive) {
		return 0, nil, fmt.Errorf("there is %w to continue from: run with --from-scratch first", err)
	}
	if err != nil {
		return 0, nil, err
	}
	m, err := models.Load(r.Path(name, version))
	return version, m, err
}
