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

// A Loader gathers examples into batches. The batches depend only on the dataset's length, BatchSize, Seed and
// the epoch. Each rank takes a contiguous share of each batch, so all ranks take the same number of steps.
//
// One goroutine uses a Loader at a time.
type Loader struct {
	Dataset     Dataset[Example]
	Preprocess  vision.Preprocess
	BatchSize   int // over all ranks; 0 means 32
	Seed        uint64
	NoShuffle   bool // keep the dataset's own order
	Rank, Ranks int  // zeros mean a lone process

	batch   Batch
	example Example
}

// A Batch is one rank's share of a batch. It may be empty.
type Batch struct {
	Input   []float32 // the preprocessed images
	Labels  []int
	Samples []int // the number of each row in the dataset
	Total   int   // the rows on all ranks
}

// Epoch yields the batches of one pass over the dataset, of which the last may be short.
// A batch is valid until the next is yielded. An error ends the sequence.
func (l *Loader) Epoch(ctx context.Context, epoch int) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		if err := l.check(); err != nil {
			yield(nil, err)
			return
		}
		n, size, ranks := l.Dataset.Len(), l.BatchSize, max(l.Ranks, 1)
		if size == 0 {
			size = 32
		}
		order := newPermutation(n, mix.Key(l.Seed, uint64(epoch)))
		for start := 0; start < n; start += l.batch.Total {
			total := min(size, n-start)
			l.batch.Total, l.batch.Samples = total, l.batch.Samples[:0]
			for at := start + l.Rank*total/ranks; at < start+(l.Rank+1)*total/ranks; at++ {
				sample := at
				if !l.NoShuffle {
					sample = order.at(at)
				}
				l.batch.Samples = append(l.batch.Samples, sample)
			}
			if err := l.fill(ctx); err != nil {
				yield(nil, err)
				return
			}
			if !yield(&l.batch, nil) {
				return
			}
		}
	}
}

func (l *Loader) check() error {
	switch {
	case l.Dataset == nil:
		return errors.New("the loader has no dataset")
	case l.BatchSize < 0:
		return fmt.Errorf("the batch size must be at least 1, found %d", l.BatchSize)
	case l.Rank < 0 || l.Rank >= max(l.Ranks, 1):
		return fmt.Errorf("there is no rank %d among %d", l.Rank, l.Ranks)
	}
	return l.Preprocess.Check()
}

func (l *Loader) fill(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	b, size := &l.batch, len(l.Preprocess.Mean)*l.Preprocess.Crop*l.Preprocess.Crop
	b.Input, b.Labels = slices.Grow(b.Input[:0], len(b.Samples)*size)[:len(b.Samples)*size], b.Labels[:0]
	for row, sample := range b.Samples {
		err := l.Dataset.Read(ctx, sample, &l.example)
		if err == nil {
			err = l.Preprocess.Apply(b.Input[row*size:], &l.example.Image)
		}
		if err != nil {
			return fmt.Errorf("sample %d: %w", sample, err)
		}
		b.Labels = append(b.Labels, l.example.Label)
	}
	return nil
}
