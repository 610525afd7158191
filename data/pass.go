package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data/internal/prefetch"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// A pass is one epoch of a Loader. Each batch is planned, filled and finished, and then yielded.
type pass struct {
	*Loader
	sequence   *Sequence
	prefetcher *prefetch.Prefetcher // nil unless the dataset is Sharded
	encoded    Dataset[Encoded]     // nil unless the images are files
	rowSize    int                  // the input values of one sample
	offset     int                  // of the next batch to be planned
	skipped    int                  // damaged samples so far
}

func (l *Loader) newPass(epoch, offset int) *pass {
	edges := edgesOf(l.samples())
	order := Order{Edges: edges, BatchSize: l.BatchSize, Lanes: l.Lanes, Seed: l.Seed, NoShuffle: l.NoShuffle}
	p := &pass{
		Loader:   l,
		sequence: order.Epoch(epoch),
		encoded:  EncodedOf(l.Dataset),
		rowSize:  l.rowSize(),
		offset:   offset,
	}
	if shards, ok := l.samples().(Sharded); ok && p.sequence.Len() > 0 {
		p.prefetcher = p.newPrefetcher(shards)
	}
	return p
}

// newPrefetcher returns one that fetches the shards that this rank will reach half a shard later.
func (p *pass) newPrefetcher(shards Sharded) *prefetch.Prefetcher {
	s := p.sequence
	count := len(s.edges) - 1
	readAtOnce := s.lanes
	if p.NoShuffle {
		readAtOnce = 1
	}
	halfShard := 1 + s.Len()/count*readAtOnce/(2*s.batch) // in batches
	return &prefetch.Prefetcher{
		Prefetch:  shards.Prefetch,
		Sequence:  s,
		Shards:    count,
		BatchSize: s.batch,
		Rank:      p.Rank,
		Ranks:     p.Ranks,
		Lookahead: []int{halfShard},
		Start:     p.offset + 1, // the first batch gets the network to itself
	}
}

// runInline yields the batches that are left, reading each when it is asked for.
func (p *pass) runInline(ctx context.Context, yield func(*Batch) bool) error {
	b := &p.batches[0]
	for p.offset < p.sequence.Len() {
		if err := p.plan(b); err != nil {
			return err
		}
		p.fill(ctx, b, 0, len(b.Samples), &p.buffers)
		if err := p.finish(ctx, b); err != nil {
			return err
		}
		if !yield(b) {
			break
		}
	}
	return nil
}

// plan chooses the samples of the next batch, and makes room for them.
func (p *pass) plan(b *Batch) error {
	offset := p.offset
	start, end := p.sequence.Share(offset, p.Rank, p.Ranks)
	rows := end - start
	b.Total = p.sequence.rows(offset)
	b.Samples = resized(b.Samples, rows)
	b.Labels = resized(b.Labels, rows)
	b.Input = resized(b.Input, rows*p.rowSize)
	b.failures = resized(b.failures, rows)
	b.next = nil
	for row := range rows {
		b.Samples[row], _ = p.sequence.At(start + row)
	}
	p.offset += b.Total

	if p.prefetcher == nil {
		return nil
	}
	return p.prefetcher.Before(offset)
}

// resized returns n elements, in x's memory if that is large enough.
func resized[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }

// sampleBuffers hold a sample while it is loaded.
type sampleBuffers struct {
	encoded Encoded
	example Example
}

// fill loads a range of a batch's rows. It leaves each row's error for finish.
// It stops, and returns false, at one that dooms the batch: each later row might wait out the same outage again.
func (p *pass) fill(ctx context.Context, b *Batch, start, end int, buffers *sampleBuffers) (ok bool) {
	for row := start; row < end && ctx.Err() == nil; row++ {
		dst := b.Input[row*p.rowSize:][:p.rowSize]
		b.Labels[row], b.failures[row] = p.load(ctx, b.Samples[row], dst, buffers)
		if err := b.failures[row]; err != nil && !errors.Is(err, ErrDamaged) {
			return false
		}
	}
	return true
}

// load writes a sample's input to dst.
func (p *pass) load(ctx context.Context, sample int, dst []float32, buffers *sampleBuffers) (label int, err error) {
	if p.Rows != nil {
		return p.Rows.ReadRow(ctx, sample, dst)
	}
	seed := mix.Key(^p.sequence.key, uint64(sample)) // inverted, to be independent of the shuffle
	if p.encoded == nil {
		e := &buffers.example
		if err := p.Dataset.Read(ctx, sample, e); err != nil {
			return 0, err
		}
		return e.Label, p.fromPixels(dst, &e.Image, seed)
	}

	e := &buffers.encoded
	if err := p.encoded.Read(ctx, sample, e); err != nil {
		return 0, err
	}
	if err := p.fromFile(dst, e.File, seed); err != nil {
		// If the file is at fault, the dataset's own Read fails too, and says which it is.
		return 0, cmp.Or(p.Dataset.Read(ctx, sample, &buffers.example), err)
	}
	return e.Label, nil
}

func (p *pass) fromPixels(dst []float32, m *vision.Image, seed uint64) error {
	if p.Augment == nil {
		return p.Preprocess.Apply(dst, m)
	}
	return p.Preprocess.Augment(dst, m, *p.Augment, seed)
}

func (p *pass) fromFile(dst []float32, file []byte, seed uint64) error {
	if p.Augment == nil {
		return p.Preprocess.ApplyFile(dst, file)
	}
	return p.Preprocess.AugmentFile(dst, file, *p.Augment, seed)
}

// finish drops the rows that failed, moving the later ones up. It fails at the first that may not be skipped.
func (p *pass) finish(ctx context.Context, b *Batch) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	b.Skipped = b.Skipped[:0]
	kept := 0
	for row, failure := range b.failures {
		if failure != nil {
			if err := p.skip(b, fmt.Errorf("sample %d: %w", b.Samples[row], failure)); err != nil {
				return err
			}
			continue
		}
		if kept < row {
			b.Samples[kept] = b.Samples[row]
			b.Labels[kept] = b.Labels[row]
			copy(b.Input[kept*p.rowSize:], b.Input[row*p.rowSize:][:p.rowSize])
		}
		kept++
	}
	b.Samples = b.Samples[:kept]
	b.Labels = b.Labels[:kept]
	b.Input = b.Input[:kept*p.rowSize]
	return nil
}

// skip notes that a sample is left out, or returns its failure if it may not be.
func (p *pass) skip(b *Batch, failure error) error {
	if !errors.Is(failure, ErrDamaged) || p.MaxSkips == 0 {
		return failure
	}
	if p.skipped == p.MaxSkips {
		return fmt.Errorf("%w (%d damaged samples were skipped already, which is the limit)", failure, p.MaxSkips)
	}
	p.skipped++
	b.Skipped = append(b.Skipped, failure)
	return nil
}
