// Package train fits a classifier to a dataset, in one process or in several that share each batch.
//
// The weights depend on the data, the first weights and the settings, and not on threads, workers or interruptions.
// The number of ranks changes only their rounding, and batch norm's statistics unless those are synchronised.
// A model trains on the device that its Net is on: see [nn.Net.MoveTo].
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

var (
	// ErrDiverged means that the loss or a weight is no longer finite.
	ErrDiverged = errors.New("training diverged")
	// ErrStopped means that the context ended on some rank, and that all stopped at the same step.
	// If the run has a folder, it resumes from that step.
	ErrStopped = errors.New("training was stopped")
)

// A Trainer changes a model's weights, an epoch at a time.
type Trainer struct {
	config Config
	model  *models.Model
	loader data.Loader
	plan   *nn.Training
	ranks  *ranks
	keys   []uint64
	part   int     // the most rows that the plan takes at once
	folder *folder // on rank 0, if there is one
	at     position
}

// A position is all that a run needs to go on, beside its weights and its optimizer's state.
type position struct {
	Status
	Offset  int   `json:"offset"`  // the samples of this epoch that are done
	Skipped int   `json:"skipped"` // of those, on all ranks
	Scored  bool  `json:"scored"`  // whether these very weights have been validated and saved
	Sums    tally `json:"sums"`    // of this epoch
	Recent  tally `json:"recent"`  // of the steps since the last line of metrics
}

// Run trains a model to the end.
func Run(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (Status, error) {
	t, err := New(ctx, m, d, c)
	if err != nil {
		return Status{}, err
	}
	defer t.Close()
	for !t.Done() {
		if _, err := t.Epoch(ctx); err != nil {
			return t.Status(), err
		}
	}
	return t.Status(), nil
}

// New prepares to train a model. It checks that the ranks agree, and gives each the weights of rank 0, or those of
// the newest checkpoint. Close the Trainer to end its threads.
func New(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (_ *Trainer, err error) {
	if err := c.complete(d.Len()); err != nil {
		return nil, err
	}
	t := &Trainer{config: c, model: m, ranks: newRanks(ctx, c.Group)}
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	t.loader = t.ranks.loader(m, d, c.BatchSize)
	t.loader.Seed, t.loader.NoShuffle, t.loader.Lanes = c.Seed, c.NoShuffle, c.Lanes
	t.loader.Augment, t.loader.MaxSkips, t.loader.Workers = c.Augment, c.MaxSkips, c.Workers
	share := ceilDiv(t.loader.BatchSize, t.loader.Ranks)
	t.part, t.keys = ceilDiv(share, c.Accumulate), make([]uint64, share)

	settings, err := t.agree(ctx)
	if err != nil {
		return nil, err
	}
	config := nn.TrainingConfig{
		PlanConfig:     nn.PlanConfig{MaxBatch: t.part, Threads: c.Threads},
		LabelSmoothing: c.LabelSmoothing, Freeze: c.Freeze, SyncBatchNorm: c.SyncBatchNorm,
	}
	if t.loader.Ranks > 1 {
		config.Ranks = t.ranks
	}
	if t.plan, err = m.Net.Training(config); err != nil {
		return nil, err
	}
	if err := t.begin(settings); err != nil {
		return nil, err
	}

	perEpoch := ceilDiv(d.Len(), t.loader.BatchSize)
	t.at.TotalSteps = min(min(c.Epochs, math.MaxInt/perEpoch)*perEpoch, cmp.Or(c.MaxSteps, math.MaxInt))
	t.config.Optimizer = rescheduled(c.Optimizer, func(s optim.Schedule) optim.Schedule {
		if cosine, ok := s.(optim.Cosine); ok && cosine.Steps == 0 {
			cosine.Steps = t.at.TotalSteps
			return cosine
		}
		return s
	})
	if t.Done() { // its model folder may have been removed since
		return t, t.ranks.onLeader(func() error { return t.saveModel(t.config.Dir) })
	}
	return t, nil
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }

// Status returns how far training has come, with any earlier runs that it resumed.
func (t *Trainer) Status() Status { return t.at.Status }

// Done reports whether the last step has been taken, and its model validated and saved.
func (t *Trainer) Done() bool { return t.at.Steps >= t.at.TotalSteps && t.at.Scored }

// Epoch finishes a pass over the data, or the part of one that MaxSteps leaves, and then validates and saves.
// When ctx ends, the ranks agree on a step at which to stop. After an error, only Close is of use.
func (t *Trainer) Epoch(ctx context.Context) (Status, error) {
	if t.Done() {
		return t.Status(), nil
	}
	if t.at.Epoch == 0 || t.at.Offset == t.loader.Dataset.Len() && t.at.Scored {
		t.at.Epoch, t.at.Offset, t.at.Skipped, t.at.Sums = t.at.Epoch+1, 0, 0, tally{}
	}
	err := t.steps(ctx)
	if err == nil {
		start := time.Now()
		err = t.endEpoch(ctx)
		t.at.Spent.Other += time.Since(start)
	}
	if errors.Is(err, ErrStopped) {
		if err = t.checkpoint(); err == nil {
			err = fmt.Errorf("%w after step %d: %w", ErrStopped, t.at.Steps, cmp.Or(context.Cause(ctx), errOtherRank))
		}
	}
	return t.Status(), err
}

func (t *Trainer) endEpoch(ctx context.Context) error {
	err := t.ranks.shareStatistics(t.model.Net)
	if err == nil {
		err = t.ranks.onLeader(t.checkWeights)
	}
	if err != nil {
		return err
	}
	best := false
	if c := t.config; c.Validation != nil {
		score, err := Evaluate(ctx, t.model, c.Validation, EvalConfig{Threads: c.Threads, Workers: c.Workers, MaxSkips: c.MaxSkips, Group: c.Group})
		if err != nil {
			return err
		}
		if !score.Finite() {
			return fmt.Errorf("%w: the validation loss is %v after step %d; try a lower learning rate", ErrDiverged, score.Loss, t.at.Steps)
		}
		// A score on another number of samples is from other data, and cannot be compared.
		if t.at.Validation, best = score, score.Samples != t.at.Best.Samples || score.Accuracy > t.at.Best.Accuracy; best {
			t.at.Best = score
		}
	} else {
		t.at.Validation = Score{}
	}
	if t.at.Scored = true; t.config.Dir == "" {
		return nil
	}
	if err := t.ranks.onLeader(func() error { return t.saveEpoch(best) }); err != nil {
		return err
	}
	return t.checkpoint()
}

// Close ends the Trainer's threads, and lets another run have its folder.
func (t *Trainer) Close() {
	if t.plan != nil {
		t.plan.Close()
	}
	t.folder.close()
}
