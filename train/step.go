package train

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// steps takes the steps that are left of this epoch.
func (t *Trainer) steps(ctx context.Context) error {
	if t.lastStepTaken() {
		return nil
	}
	// lap adds the time since the last lap to d, but for the part that was spent waiting for other ranks.
	spent, mark := &t.at.Spent, time.Now()
	lap := func(d *time.Duration) {
		now := time.Now()
		*d += now.Sub(mark) - t.ranks.waited
		spent.Ranks += t.ranks.waited
		t.ranks.waited = 0
		mark = now
	}
	t.ranks.waited = 0

	classes := t.samples.classes(t.net)
	for batch, loadErr := range t.loader.Resume(ctx, t.at.Epoch-1, t.at.Offset) {
		lap(&spent.Data)
		due := t.folder.due(t.config.CheckpointInterval)
		v, err := t.ranks.vote(ctx, batch, loadErr, classes, due)
		if err == nil {
			err = t.step(batch, v.skipped)
		}
		lap(&spent.Compute)
		if err != nil {
			return err
		}
		if err := t.afterStep(v.due); err != nil {
			return err
		}
		if t.lastStepTaken() {
			break
		}
		lap(&spent.Other)
	}
	return nil
}

// step trains on one batch, of which the ranks together have skipped so many samples.
func (t *Trainer) step(batch *data.Batch, skipped int) error {
	at, c := &t.at, &t.config
	for _, why := range batch.Skipped {
		if t.head == nil || at.Epoch == 1 { // a last layer's many epochs all skip the same
			c.Notice(fmt.Sprint("warning: skipped ", why))
		}
	}
	if at.Skipped+skipped > c.MaxSkips {
		err := fmt.Errorf("%d samples of epoch %d are damaged, and at most %d may be skipped",
			at.Skipped+skipped, at.Epoch, c.MaxSkips)
		return haltError{error: err, damaged: true}
	}
	at.Skipped += skipped
	if total := batch.Total - skipped; total > 0 {
		score, err := t.backward(batch, total)
		if err != nil {
			return err
		}
		if !isFinite(score.Loss) {
			return fmt.Errorf("%w: the loss is %v at step %d; try a lower learning rate", ErrDiverged, score.Loss, at.Steps+1)
		}
		if err := t.plan.Update(c.Optimizer); err != nil {
			return err
		}
		at.Sums.add(total, score.Loss*float64(total), score.Correct, 0)
		at.Recent.add(total, score.Loss*float64(total), score.Correct, 0)
	}
	at.Steps++
	at.Samples += batch.Total
	at.Offset += batch.Total
	at.Train = at.Sums.score()
	at.Scored = false
	return nil
}

// backward computes the gradients of a batch that has total rows over all ranks.
// Every rank cuts its rows into as many parts as the largest share needs, so that their collectives line up.
func (t *Trainer) backward(batch *data.Batch, total int) (nn.Score, error) {
	rows := len(batch.Labels)
	parts := ceilDiv(ceilDiv(batch.Total, t.loader.Ranks), t.partRows)

	// Batch norm uses its running statistics for a part of one row. A checkpoint holds only rank 0's, so a run
	// would not resume to the same weights if another rank used its own.
	fewestRows := batch.Total/t.loader.Ranks - (batch.Total - total) // that any rank may have
	if !t.config.SyncBatchNorm && fewestRows < 2*parts {
		if err := t.ranks.broadcastStatistics(t.net); err != nil {
			return nn.Score{}, err
		}
	}

	// A sample's dropout depends on the seed, the epoch and its number, and not on its rank or row.
	epochKey := mix.Key(mix.Key(t.config.Seed, mix.Text("dropout")), uint64(t.at.Epoch))
	for row, sample := range batch.Samples {
		t.dropoutKeys[row] = mix.Key(epochKey, uint64(sample))
	}

	var weights []float32
	var err error
	if t.config.Balance {
		weights, err = t.weigh(batch.Labels, total)
		if err != nil {
			return nn.Score{}, err
		}
	}

	var score nn.Score
	for part := range parts {
		start, end := part*rows/parts, (part+1)*rows/parts
		b := t.samples.cut(batch, start, end)
		b.Keys = t.dropoutKeys[start:end]
		if weights != nil {
			b.Weights = weights[start:end]
		}
		b.Total = total
		b.More = part+1 < parts
		if t.net.Device() != nil && b.Input != nil {
			b.Next = inputAfter(batch, part, parts)
		}
		score, err = t.plan.Backward(b) // the last part's score covers them all
		if err != nil {
			return nn.Score{}, t.samples.blame(batch, err)
		}
	}
	return score, nil
}

// inputAfter returns the input of the part that follows one of a batch, for a GPU to upload early, or nil.
func inputAfter(batch *data.Batch, part, parts int) []float32 {
	rows := len(batch.Labels)
	rowSize := len(batch.Input) / max(rows, 1)
	if part+1 < parts {
		start, end := (part+1)*rows/parts, (part+2)*rows/parts
		return batch.Input[start*rowSize : end*rowSize]
	}
	if next := batch.NextInput(); len(next) == len(batch.Input) { // so it will be cut alike
		return next[:rows/parts*rowSize]
	}
	return nil
}

// afterStep reports progress, and writes metrics and a checkpoint if they are due.
func (t *Trainer) afterStep(dueByTime bool) error {
	at, c := &t.at, &t.config
	if c.Progress != nil {
		c.Progress(at.Status)
	}
	if at.Steps%c.LogEvery == 0 {
		if err := t.logSteps(); err != nil {
			return err
		}
	}
	dueByStep := c.CheckpointEvery > 0 && at.Steps%c.CheckpointEvery == 0
	if !dueByTime && !dueByStep {
		return nil
	}
	epochEnds := t.lastStepTaken() || at.Offset == t.samples.Len()
	if epochEnds && t.validation == nil && t.checkpointsEpoch() { // the epoch's own checkpoint follows at once
		return nil
	}
	return t.checkpoint()
}

// checkWeights catches what the last update did, which no loss has shown yet.
func (t *Trainer) checkWeights() error {
	t.dropCopies()
	weights, err := t.net.Weights()
	if err != nil {
		return err
	}
	return t.checkFinite(weights)
}

// checkFinite returns ErrDiverged if a tensor holds a NaN or an infinity.
func (t *Trainer) checkFinite(tensors map[string]tensor.Tensor) error {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		values, _ := tensor.Values[float32](tensors[name]) // nil for a counter
		if !scores.Finite(values) {
			return fmt.Errorf("%w: %s is not finite after step %d; try a lower learning rate", ErrDiverged, name, t.at.Steps)
		}
	}
	return nil
}
