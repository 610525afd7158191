// Package train fits a model to a dataset, in one process or in several that share each batch.
// [Run] fits a classifier to images, and [RunTensors] any model to named tensors.
//
// The weights depend on the data, the first weights and the settings, and not on threads, workers or interruptions.
// The number of ranks changes only their rounding, and batch norm's statistics unless those are synchronised.
// Classes match by name where the model and the data both have names: see [MatchClasses].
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
	task
	config Config
	loader data.Loader
	plan   *nn.Training
	ranks  *ranks
	folder *runFolder // on rank 0, if there is one
	at     position

	partRows    int        // the most rows that the plan takes at once
	dropoutKeys []uint64   // of each row of this rank's share
	rowWeights  []float32  // likewise, with Balance
	weightSum   [1]float64 // a field, so that weigh does not allocate
}

// A position is all that a run needs to go on, beside its weights and its optimizer's state.
type position struct {
	Status
	Offset  int   `json:"offset"`  // the samples of this epoch that are done
	Skipped int   `json:"skipped"` // of those, on all ranks
	Scored  bool  `json:"scored"`  // whether these very weights have been validated and saved
	Sums    tally `json:"sums"`    // of this epoch
	Recent  tally `json:"recent"`  // of the steps since the last line of metrics

	Counts []int64 `json:"counts,omitempty"` // with Balance, the training samples of each class

	Answers *models.Answers `json:"answers,omitempty"` // of the latest validation
}

// Run trains a model to the end.
//
// With [Config.Dir] it resumes from the newest checkpoint there, and when ctx ends it saves and returns [ErrStopped]. A
// damaged checkpoint is renamed, with a notice, and the one before is used. A run that cannot fit in memory is refused
// before its first step. Each process checks that for itself, on Linux, against the machine and its control group, in
// which shared memory, such as the files of a tmpfs, counts as used.
//
// A model without names for its classes learns the training data's numbers, and the validation data is matched to
// those. Set m.Labels before training, so that it keeps the names.
func Run(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (Status, error) {
	t, err := New(ctx, m, d, c)
	if err != nil {
		return Status{}, err
	}
	return t.finish(ctx)
}

// finish takes the epochs that are left, and closes the Trainer.
func (t *Trainer) finish(ctx context.Context) (Status, error) {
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
func New(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (*Trainer, error) {
	if m.Precision == models.Int8 {
		return nil, models.ErrQuantized
	}
	if err := c.complete(d.Len()); err != nil {
		return nil, err
	}
	var task task
	var err error
	if c.HeadOnly {
		task, err = headTask(ctx, m, d, &c)
	} else {
		task, err = imageTask(m, d, &c)
	}
	if err != nil {
		return nil, err
	}
	return newTrainer(ctx, task, c)
}

// newTrainer is New for any task. The settings are complete.
func newTrainer(ctx context.Context, task task, c Config) (*Trainer, error) {
	t := &Trainer{task: task, config: c, ranks: newRanks(ctx, c.Group)}
	t.loader = t.ranks.loader(t.samples.Len(), c.BatchSize)
	t.loader.Seed = c.Seed
	t.loader.NoShuffle = c.NoShuffle
	t.loader.Lanes = c.Lanes
	t.loader.Augment = c.Augment
	t.loader.MaxSkips = c.MaxSkips
	t.loader.Workers = c.Workers
	t.samples.attach(&t.loader)
	share := ceilDiv(t.loader.BatchSize, t.loader.Ranks)
	t.partRows = ceilDiv(share, c.Accumulate)
	t.dropoutKeys = make([]uint64, share)
	t.rowWeights = make([]float32, share)
	if err := t.start(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// start compiles the plan, and finds the weights and the position to train from.
func (t *Trainer) start(ctx context.Context) error {
	c := &t.config
	settings, err := t.agree(ctx)
	if err != nil {
		return err
	}
	if t.head != nil {
		if err := t.head.begin(ctx, t.net, c.Threads); err != nil {
			return err
		}
	}
	config := nn.TrainingConfig{
		PlanConfig:     nn.PlanConfig{MaxBatch: t.partRows, Threads: c.Threads},
		Inputs:         t.samples.inputShapes(),
		Loss:           t.loss,
		LabelSmoothing: c.LabelSmoothing,
		Freeze:         c.Freeze,
		SyncBatchNorm:  c.SyncBatchNorm,
	}
	if t.ranks.size > 1 {
		config.Ranks = t.ranks
	}
	t.plan, err = t.net.Training(config)
	if err != nil {
		return err
	}
	if err := t.checkMemory(); err != nil {
		return err
	}
	if err := t.restore(settings); err != nil {
		return err
	}
	t.setAnswers(t.at.Answers) // any that the model came with are of other weights
	t.dropCopies()
	if c.Balance {
		if err := t.countClasses(ctx); err != nil {
			return err
		}
	}

	stepsPerEpoch := ceilDiv(t.samples.Len(), t.loader.BatchSize)
	epochs := min(c.Epochs, math.MaxInt/stepsPerEpoch) // so that the product cannot overflow
	t.at.TotalSteps = min(epochs*stepsPerEpoch, cmp.Or(c.MaxSteps, math.MaxInt))
	c.Optimizer = withRunLength(c.Optimizer, t.at.TotalSteps)
	if !t.Done() {
		return nil
	}
	if err := t.updateModel(); err != nil {
		return err
	}
	return t.ranks.onLeader(func() error { return t.saveModel(c.Dir, t.at.Status) }) // it may have been removed since
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }

// Status returns how far training has come, with any earlier runs that it resumed.
func (t *Trainer) Status() Status { return t.at.Status }

// Done reports whether the last step has been taken, and its model validated and saved.
func (t *Trainer) Done() bool { return t.lastStepTaken() && t.at.Scored }

func (t *Trainer) lastStepTaken() bool { return t.at.Steps >= t.at.TotalSteps }

// Epoch finishes a pass over the data, or the part of one that MaxSteps leaves, and then validates and saves.
// When ctx ends, or any rank cannot read its data, the ranks agree on a step at which to stop, and save it.
// After an error, only Close is of use.
func (t *Trainer) Epoch(ctx context.Context) (Status, error) {
	if t.Done() {
		return t.Status(), nil
	}
	if t.at.Epoch == 0 || t.at.Offset == t.samples.Len() && t.at.Scored { // or else one is under way
		t.at.Epoch++
		t.at.Offset = 0
		t.at.Skipped = 0
		t.at.Sums = tally{}
	}
	err := t.steps(ctx)
	if err == nil {
		start := time.Now()
		err = t.endEpoch(ctx)
		t.at.Spent.Other += time.Since(start)
	}
	if halt, ok := errors.AsType[haltError](err); ok {
		return t.Status(), t.giveUp(halt)
	}
	if !errors.Is(err, ErrStopped) {
		return t.Status(), err
	}
	if err := t.checkpoint(); err != nil {
		return t.Status(), err
	}
	return t.Status(), fmt.Errorf("%w after step %d: %w", ErrStopped, t.at.Steps, stopCause(ctx))
}

// endEpoch validates the weights, and saves them.
func (t *Trainer) endEpoch(ctx context.Context) error {
	if err := t.ranks.broadcastStatistics(t.net); err != nil {
		return err
	}
	if err := t.ranks.onLeader(t.checkWeights); err != nil {
		return err
	}
	if err := t.updateModel(); err != nil {
		return err
	}
	best, err := t.validate(ctx)
	if err != nil {
		return err
	}
	t.at.Scored = true
	if t.config.Dir == "" {
		return nil
	}
	if err := t.ranks.onLeader(func() error { return t.saveEpoch(best) }); err != nil {
		return err
	}
	if !t.checkpointsEpoch() {
		return nil
	}
	return t.checkpoint()
}

// checkpointsEpoch reports whether a checkpoint follows this epoch. One would take longer than a last layer's epoch.
func (t *Trainer) checkpointsEpoch() bool { return t.head == nil || t.lastStepTaken() }

// Close ends the Trainer's threads, and lets another run have its folder.
func (t *Trainer) Close() {
	if t.plan != nil {
		t.plan.Close()
	}
	t.folder.close()
}
