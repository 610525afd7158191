package retrain

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A recipe says what a night's trials train, and how. A program's follows from its Config, and the command's from
// its flags. The methods are called in this order, and the last two by trials that run at the same time.
type recipe interface {
	// Load returns the trained weights that a night starts from if it does not continue, or nil for random ones.
	Load(context.Context) (*models.Model, error)
	// Prepare returns a copy of a model that has the data's classes, or for nil a model with random weights.
	// Its note says what was changed or assumed for the data's sake, if anything.
	Prepare(ctx context.Context, from *models.Model) (m *models.Model, note string, err error)
	// Study returns the search. Its Key is a checksum of the recipe, and the plan sets its Steps and Seed.
	Study() (tune.Study[settings], error)

	// New returns a trial's model, on a night that starts from random weights.
	New(ctx context.Context, drawn settings, seed uint64) (*models.Model, error)
	// Config returns how a trial trains on so many samples.
	Config(drawn settings, samples int) (train.Config, error)
}

// settings are what a recipe's space draws for a trial. Only the recipe reads them.
type settings = map[string]any

// A programRecipe follows a Config.
type programRecipe struct {
	config Config
	data   dataset

	// Prepare sets these.
	classes int    // of a new model
	random  []byte // a checksum of one, if the night starts from random weights
	usual   usualSpace
}

func (r *programRecipe) Load(ctx context.Context) (*models.Model, error) {
	switch c := &r.config; {
	case c.Init != "":
		return models.Open(ctx, c.Init, models.OpenConfig{Notice: c.Notice})
	case c.HeadOnly:
		return nil, errors.New("HeadOnly needs a trained backbone: set Init")
	}
	return nil, nil
}

func (r *programRecipe) Prepare(ctx context.Context, from *models.Model) (m *models.Model, note string, err error) {
	if from == nil {
		m, err = r.firstNew(ctx)
	} else {
		m, note, err = r.adapt(ctx, from)
	}
	if err != nil {
		return nil, "", err
	}
	r.usual = usualSpaceFor(m, from != nil, r.config.HeadOnly)
	return m, note, nil
}

// firstNew makes a model like those of the trials, by which to tell this night's search from one of another network.
func (r *programRecipe) firstNew(ctx context.Context) (*models.Model, error) {
	var err error
	r.classes, err = r.countClasses(ctx)
	if err != nil {
		return nil, err
	}
	m, err := r.New(ctx, nil, r.config.Seed)
	if err != nil {
		return nil, err
	}
	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	h := sha256.New()
	if err := safetensors.Write(h, weights); err != nil {
		return nil, err
	}
	if err := json.NewEncoder(h).Encode(m.Info); err != nil {
		return nil, err
	}
	r.random = h.Sum(nil)
	return m, nil
}

// countClasses returns how many classes a new last layer needs.
func (r *programRecipe) countClasses(ctx context.Context) (int, error) {
	count, err := r.data.CountClasses(ctx)
	if err == nil && count < 2 {
		return 0, fmt.Errorf("a classifier needs two classes or more, and %s is known to have %d", r.data, count)
	}
	return count, err
}

// adapt returns a copy of a trained model with the data's classes, and says what it changed.
func (r *programRecipe) adapt(ctx context.Context, from *models.Model) (*models.Model, string, error) {
	if !from.TakesImages() {
		return nil, "", fmt.Errorf("training cannot start from the first weights, since %w", from.CheckClassifier())
	}
	change, err := r.classesFor(ctx, from)
	if err != nil {
		return nil, "", err
	}
	m, err := from.WithClasses(change.Classes, change.Keep, r.config.Seed)
	if err != nil {
		return nil, "", err
	}
	m.Labels = change.Labels
	return m, change.Note, nil
}

func (r *programRecipe) classesFor(ctx context.Context, from *models.Model) (classes.Change, error) {
	if from.GivesEmbedding() {
		count, err := r.countClasses(ctx)
		note := fmt.Sprintf("The last layer is new, with %d classes.", count)
		return classes.Change{Classes: count, Labels: r.data.Labels(), Note: note}, err
	}
	a := from.Architecture
	layer := classes.Layer{
		Classes: from.ClassCount(), Labels: from.Labels,
		Taught: len(from.Seen) > 0, Published: a.Library != "", Pretrained: traits.Of(a).Pretrained,
	}
	return layer.Fit(ctx, r.data, 0)
}

func (r *programRecipe) New(_ context.Context, _ settings, seed uint64) (m *models.Model, err error) {
	if r.config.New != nil {
		m, err = r.config.New(r.classes, seed)
	} else {
		m, err = models.New(models.Architecture{Name: models.Default, Classes: r.classes}, seed)
	}
	switch {
	case err != nil:
		return nil, err
	case m == nil:
		return nil, errors.New("the function New returned neither a model nor an error")
	case m.Architecture.Classes != r.classes:
		return nil, fmt.Errorf("the function New was asked for %d classes, and its model has %d",
			r.classes, m.Architecture.Classes)
	}
	m.Labels = r.data.Labels()
	return m, m.CheckClassifier()
}

// configKey is where a program's settings hold what its space drew.
const configKey = "config"

func (r *programRecipe) Study() (tune.Study[settings], error) {
	c := &r.config
	space := c.Space
	if space == nil {
		space = r.usual.draw
	}
	key, err := r.digest(space)
	return tune.Study[settings]{
		Space:      func(d *tune.Draw) settings { return settings{configKey: space(d)} },
		Scheduler:  tune.ASHA{Grace: 1, Max: c.Epochs, Factor: 2},
		Trials:     c.Trials,
		Parallel:   c.Parallel,
		Budget:     c.Budget,
		Repeatable: true,
		Keep:       3,
		Key:        key,
	}, err
}

// digest returns a checksum of the recipe. A space is a function, so it is known by some of its draws.
func (r *programRecipe) digest(space func(*tune.Draw) train.Config) (string, error) {
	const draws = 32
	h := sha256.New()
	h.Write(fmt.Appendln(nil, r.random, r.config.HeadOnly, r.config.Balance))
	for seed := range uint64(draws) {
		var c train.Config
		probe := tune.Study[train.Config]{Seed: seed, Space: func(d *tune.Draw) train.Config {
			c = space(d)
			return c
		}}
		if _, err := probe.Cells(); err != nil {
			return "", err
		}
		probe.Settings() // which leaves the first trial's draw in c, where Cells may leave any of a grid's
		if c.Group != nil || c.Dir != "" {
			return "", errors.New("the trials of a night cannot share a Group or a Dir, and Space sets one")
		}
		optimizer, _ := json.Marshal(c.Optimizer) // one that holds a function is known only by its type
		h.Write(fmt.Appendf(nil, "%T %s %v\n", c.Optimizer, optimizer, c.Augment))
		h.Write(fmt.Appendln(nil, c.BatchSize, c.Accumulate, c.MaxSteps, c.LabelSmoothing, c.Freeze, c.NoShuffle, c.Lanes))
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:6]), nil
}

func (r *programRecipe) Config(drawn settings, samples int) (train.Config, error) {
	c := drawn[configKey].(train.Config)
	if r.config.Space == nil {
		c.Optimizer = r.usual.scheduled(c, samples)
	}
	return c, nil
}
