package data

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/gaggle-ml/gaggle/vision"
)

// A Loader gathers examples into batches, in an [Order]. Each rank takes a contiguous share of each batch, so all
// ranks take the same number of steps. Neither the ranks nor the workers change a batch's samples or their crops.
//
// One goroutine uses a Loader at a time.
type Loader struct {
	Dataset     Dataset[Example]
	Preprocess  vision.Preprocess
	Augment     *vision.Augmentation // nil means none; a crop depends only on the seed, epoch and sample
	Rows        Rows                 // if not nil, they are read in place of Dataset, with no preprocessing
	BatchSize   int                  // over all ranks; 0 means 32
	Lanes       int                  // 0 means 16
	Seed        uint64
	NoShuffle   bool // keep the dataset's own order
	Rank, Ranks int  // zeros mean a lone process
	Workers     int  // goroutines that read ahead; with 0, each batch is read when it is asked for
	MaxSkips    int  // how many samples that are [ErrDamaged] this rank may leave out of an epoch

	// These buffers last from one epoch to the next.
	batches [batchesInUse]Batch
	buffers sampleBuffers
}

// One batch is with the consumer, one is ready, and one is being filled.
const batchesInUse = 3

// A Batch is one rank's share of a batch. It may be empty.
type Batch struct {
	Input   []float32 // the preprocessed images, or the values of Rows
	Labels  []int
	Samples []int   // the number of each row in the dataset
	Total   int     // the rows on all ranks, with any that were skipped
	Skipped []error // why each sample that is missing from this share was left out

	failures []error  // of each row; nil if it was read
	pending  *pending // what workers have yet to fill
	next     *Batch   // the batch that follows, if workers have begun it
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
		p := l.newPass(epoch, offset)
		run := p.runInline
		if l.Workers > 0 {
			run = p.runWorkers
		}
		err := run(ctx, func(b *Batch) bool { return yield(b, nil) })
		if err != nil {
			yield(nil, err)
		}
	}
}

// check reports the first setting that is not valid.
func (l *Loader) check(offset int) error {
	switch {
	case l.samples() == nil:
		return errors.New("the loader has no dataset")
	case min(l.BatchSize, l.Lanes, l.Workers, l.MaxSkips) < 0:
		return fmt.Errorf("batch size, lanes, workers and skips must not be negative, found %d, %d, %d and %d",
			l.BatchSize, l.Lanes, l.Workers, l.MaxSkips)
	case l.Rank < 0 || l.Rank >= max(l.Ranks, 1):
		return fmt.Errorf("there is no rank %d among %d", l.Rank, l.Ranks)
	case offset < 0 || offset > l.samples().Len():
		return fmt.Errorf("there is no offset %d in an epoch of %d samples", offset, l.samples().Len())
	case l.Rows == nil:
		return l.Preprocess.Check()
	case l.Rows.RowSize() < 1:
		return fmt.Errorf("a row must have at least one value, found %d", l.Rows.RowSize())
	}
	return nil
}
