package data

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Loader gathers examples into batches, in an [Order]. Each rank takes a contiguous share of each batch, so all
// ranks take the same number of steps. Neither the ranks nor the workers change a batch's samples or their crops.
//
// One goroutine uses a Loader at a time.
type Loader struct {
	Dataset     Dataset[Example]
	Preprocess  vision.Preprocess
	Augment     *vision.Augmentation // if set, it is drawn from the seed, the epoch and the sample's number alone
	BatchSize   int                  // over all ranks; 0 means 32
	Lanes       int                  // 0 means 16
	Seed        uint64
	NoShuffle   bool // keep the dataset's own order
	Rank, Ranks int  // zeros mean a lone process
	Workers     int  // goroutines that read ahead of the loop; with 0, the loop reads each batch when it asks for it
	MaxSkips    int  // how many samples that are [ErrDamaged] this rank may leave out of an epoch

	batches [batchesInUse]Batch
	example Example
}

// One batch is with the consumer, one is ready, and one is being filled.
const batchesInUse = 3

// A Batch is one rank's share of a batch. It may be empty.
type Batch struct {
	Input   []float32 // the preprocessed images
	Labels  []int
	Samples []int   // the number of each row in the dataset
	Total   int     // the rows on all ranks, with any that were skipped
	Skipped []error // why each sample that is missing from this share was left out

	failures []error // by row
	filling  *filling
	next     *Batch // nil unless workers have begun it
}

// Epoch yields the batches of one pass over the dataset, of which the last may be short. A batch is valid until
// the next is yielded. An error ends the sequence, and the workers have stopped by the time the loop is left.
func (l *Loader) Epoch(ctx context.Context, epoch int) iter.Seq2[*Batch, error] {
	return l.Resume(ctx, epoch, 0)
}

// Resume is like Epoch, but begins after the first offset samples, which it does not read.
// The offset is the sum of Total over the batches that are done.
func (l *Loader) Resume(ctx context.Context, epoch, offset int) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		if err := l.check(offset); err != nil {
			yield(nil, err)
			return
		}
		order := Order{Edges: Edges(l.Dataset), BatchSize: l.BatchSize, Lanes: l.Lanes, Seed: l.Seed, NoShuffle: l.NoShuffle}
		p := &pass{Loader: l, sequence: order.Epoch(epoch), offset: offset, rowSize: len(l.Preprocess.Mean) * l.Preprocess.Crop * l.Preprocess.Crop}
		p.shards, _ = l.Dataset.(Sharded)
		run := p.inline
		if l.Workers > 0 {
			run = p.ahead
		}
		if err := run(ctx, func(b *Batch) bool { return yield(b, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (l *Loader) check(offset int) error {
	switch {
	case l.Dataset == nil:
		return errors.New("the loader has no dataset")
	case min(l.BatchSize, l.Lanes, l.Workers, l.MaxSkips) < 0:
		return fmt.Errorf("batch size, lanes, workers and skips must not be negative, found %d, %d, %d and %d", l.BatchSize, l.Lanes, l.Workers, l.MaxSkips)
	case l.Rank < 0 || l.Rank >= max(l.Ranks, 1):
		return fmt.Errorf("there is no rank %d among %d", l.Rank, l.Ranks)
	case offset < 0 || offset > l.Dataset.Len():
		return fmt.Errorf("there is no offset %d in an epoch of %d samples", offset, l.Dataset.Len())
	}
	return l.Preprocess.Check()
}

// A pass is one epoch of a Loader.
type pass struct {
	*Loader
	sequence *Sequence
	rowSize  int
	offset   int // of the next batch to be planned
	skipped  int
	hints
}

func (p *pass) inline(ctx context.Context, yield func(*Batch) bool) error {
	for b := &p.batches[0]; p.offset < p.sequence.Len(); {
		if err := p.plan(b); err != nil {
			return err
		}
		p.fill(ctx, b, 0, len(b.Samples), &p.example)
		if err := p.finish(ctx, b); err != nil || !yield(b) {
			return err
		}
	}
	return nil
}

// plan chooses the samples of the next batch, and makes room for them.
func (p *pass) plan(b *Batch) error {
	start, end := p.sequence.Share(p.offset, p.Rank, p.Ranks)
	rows, total := end-start, p.sequence.rows(p.offset)
	b.Total, b.Samples, b.Labels = total, resized(b.Samples, rows), resized(b.Labels, rows)
	b.Input, b.failures, b.next = resized(b.Input, rows*p.rowSize), resized(b.failures, rows), nil
	for row := range rows {
		b.Samples[row], _ = p.sequence.At(start + row)
	}
	err := p.hint()
	p.offset += total
	return err
}

func resized[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }

func (p *pass) fill(ctx context.Context, b *Batch, start, end int, e *Example) {
	for row := start; row < end && ctx.Err() == nil; row++ {
		sample, dst := b.Samples[row], b.Input[row*p.rowSize:]
		err := p.Dataset.Read(ctx, sample, e)
		if err == nil && p.Augment != nil {
			err = p.Preprocess.Augment(dst, &e.Image, *p.Augment, mix.Key(^p.sequence.key, uint64(sample)))
		} else if err == nil {
			err = p.Preprocess.Apply(dst, &e.Image)
		}
		b.Labels[row], b.failures[row] = e.Label, err
	}
}

// finish returns the batch's first failure, or closes the gaps of those that may be skipped.
func (p *pass) finish(ctx context.Context, b *Batch) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	b.Skipped = b.Skipped[:0]
	for row, err := range b.failures {
		if kept := row - len(b.Skipped); err == nil && kept < row {
			b.Samples[kept], b.Labels[kept] = b.Samples[row], b.Labels[row]
			copy(b.Input[kept*p.rowSize:], b.Input[row*p.rowSize:][:p.rowSize])
		} else if err != nil {
			err = fmt.Errorf("sample %d: %w", b.Samples[row], err)
			if !errors.Is(err, ErrDamaged) || p.MaxSkips == 0 {
				return err
			}
			if p.skipped++; p.skipped > p.MaxSkips {
				return fmt.Errorf("%w (%d damaged samples were skipped already, which is the limit)", err, p.MaxSkips)
			}
			b.Skipped = append(b.Skipped, err)
		}
	}
	rows := len(b.Samples) - len(b.Skipped)
	b.Samples, b.Labels, b.Input = b.Samples[:rows], b.Labels[:rows], b.Input[:rows*p.rowSize]
	return nil
}
