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
	if t.at.Steps >= t.at.TotalSteps {
		return nil
	}
	spent, mark := &t.at.Spent, time.Now()
	lap := func(d *time.Duration) {
		now := time.Now()
		*d += now.Sub(mark) - t.ranks.waited
		spent.Ranks += t.ranks.waited
		mark, t.ranks.waited = now, 0
	}
	t.ranks.waited = 0
	for batch, err := range t.loader.Resume(ctx, t.at.Epoch-1, t.at.Offset) {
		lap(&spent.Data)
		v, err := t.ranks.vote(ctx, batch, err, t.model, t.folder.due(t.config.CheckpointInterval))
		if err == nil {
			err = t.step(batch, v.skipped)
		}
		if lap(&spent.Compute); err != nil {
			return err
		}
		if err := t.afterStep(v.due); err != nil || t.at.Steps >= t.at.TotalSteps {
			return err
		}
		lap(&spent.Other)
	}
	return nil
}

func (t *Trainer) step(batch *data.Batch, skipped int) error {
	at, c := &t.at, &t.config
	for _, why := range batch.Skipped {
		c.Notice(fmt.Sprint("warning: skipped ", why))
	}
	if at.Skipped += skipped; at.Skipped > c.MaxSkips {
		return fmt.Errorf("%d samples of epoch %d are damaged, and at most %d may be skipped", at.Skipped, at.Epoch, c.MaxSkips)
	}
	if total := batch.Total - skipped; total > 0 {
		score, err := t.backward(batch, total)
		if err != nil {
			return err
		}
		if !(Score{Loss: score.Loss}).Finite() {
			return fmt.Errorf("%w: the loss is %v at step %d; try a lower learning rate", ErrDiverged, score.Loss, at.Steps+1)
		}
		if err := t.plan.Update(c.Optimizer); err != nil {
			return err
		}
		at.Sums.add(total, score.Loss*float64(total), score.Correct, 0)
		at.Recent.add(total, score.Loss*float64(total), score.Correct, 0)
	}
	at.Steps, at.Samples, at.Offset = at.Steps+1, at.Samples+batch.Total, at.Offset+batch.Total
	at.Train, at.Scored = at.Sums.score(), false
	return nil
}

// backward runs this rank's rows, in as many parts as the largest share needs.
func (t *Trainer) backward(batch *data.Batch, total int) (score nn.Score, err error) {
	rows, parts := len(batch.Labels), ceilDiv(ceilDiv(batch.Total, t.loader.Ranks), t.part)
	// A part with one row may fall back on the running statistics, and a checkpoint has only rank 0's.
	if !t.config.SyncBatchNorm && batch.Total/t.loader.Ranks-(batch.Total-total) < 2*parts {
		if err := t.ranks.shareStatistics(t.model.Net); err != nil {
			return score, err
		}
	}
	key := mix.Key(mix.Key(t.config.Seed, mix.Text("dropout")), uint64(t.at.Epoch))
	for row, sample := range batch.Samples {
		t.keys[row] = mix.Key(key, uint64(sample))
	}
	size := len(batch.Input) / max(rows, 1)
	for part := 0; part < parts && err == nil; part++ {
		lo, hi := part*rows/parts, (part+1)*rows/parts
		b := nn.Batch{Input: batch.Input[lo*size : hi*size], Labels: batch.Labels[lo:hi], Keys: t.keys[lo:hi], Total: total, More: part+1 < parts}
		switch {
		case t.model.Net.Device() == nil:
		case b.More:
			b.Next = batch.Input[hi*size : (part+2)*rows/parts*size]
		default:
			if next := batch.NextInput(); len(next) == len(batch.Input) { // so it will be cut alike
				b.Next = next[:rows/parts*size]
			}
		}
		score, err = t.plan.Backward(b)
	}
	return score, err
}

func (t *Trainer) afterStep(due bool) error {
	at, c := &t.at, &t.config
	if c.Progress != nil {
		c.Progress(at.Status)
	}
	if at.Steps%c.LogEvery == 0 {
		if err := t.logSteps(); err != nil {
			return err
		}
	}
	last := at.Steps >= at.TotalSteps || at.Offset == t.loader.Dataset.Len()
	if due = due || c.CheckpointEvery > 0 && at.Steps%c.CheckpointEvery == 0; due && (!last || c.Validation != nil) {
		return t.checkpoint()
	}
	return nil
}

// checkWeights catches what the last update did, which no loss has shown yet.
func (t *Trainer) checkWeights() error {
	weights, err := t.model.Net.Weights()
	if err != nil {
		return err
	}
	return t.checkFinite(weights)
}

func (t *Trainer) checkFinite(tensors map[string]tensor.Tensor) error {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if values, _ := tensor.Values[float32](tensors[name]); !scores.Finite(values) {
			return fmt.Errorf("%w: %s is not finite after step %d; try a lower learning rate", ErrDiverged, name, t.at.Steps)
		}
	}
	return nil
}
