package data

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// taskSize is about how many input values a worker takes on at once: one photograph, or some dozens of small images.
const taskSize = 16 << 10

// ahead is like inline, while workers fill the batches that follow. They share each batch by rows, so more workers
// need no more memory.
func (p *pass) ahead(ctx context.Context, yield func(*Batch) bool) error {
	type task struct {
		batch      *Batch
		start, end int
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	tasks, free, planned := make(chan task, 4*p.Workers), make(chan *Batch, batchesInUse), make(chan *Batch, batchesInUse)
	for i := range p.batches {
		p.batches[i].filling = new(filling)
		free <- &p.batches[i]
	}
	for range p.Workers {
		running.Go(func() {
			var e Example
			for t := range tasks {
				p.fill(ctx, t.batch, t.start, t.end, &e)
				t.batch.filling.rows.Add(int64(t.start - t.end))
				t.batch.filling.Done()
			}
		})
	}
	var failure error // read once planned is closed
	running.Go(func() {
		defer close(planned)
		defer close(tasks)
		for rows := max(1, taskSize/p.rowSize); p.offset < p.sequence.Len(); {
			var b *Batch
			select {
			case b = <-free:
			case <-ctx.Done():
				failure = context.Cause(ctx)
				return
			}
			if failure = p.plan(b); failure != nil {
				return
			}
			b.filling.rows.Store(int64(len(b.Samples)))
			for start := 0; start < len(b.Samples); start += rows {
				b.filling.Add(1)
				tasks <- task{b, start, min(start+rows, len(b.Samples))}
			}
			planned <- b
		}
	})

	for b := <-planned; b != nil; {
		b.filling.Wait()
		select {
		case b.next = <-planned:
		default:
		}
		next := b.next // b is the planner's once it is free
		if err := p.finish(ctx, b); err != nil || !yield(b) {
			return err
		}
		free <- b
		if b = next; b == nil {
			b = <-planned
		}
	}
	return failure
}

// A filling is the work that is left on a batch.
type filling struct {
	sync.WaitGroup
	rows atomic.Int64
}

// NextInput returns the Input of the batch that follows, so that it can be sent to a GPU early. It never waits:
// it returns nil unless workers have finished that batch, and have no sample to leave out of it.
func (b *Batch) NextInput() []float32 {
	if b.next == nil || b.next.filling.rows.Load() > 0 || slices.ContainsFunc(b.next.failures, func(err error) bool { return err != nil }) {
		return nil
	}
	return b.next.Input
}

// hints are what a pass has told a sharded dataset.
type hints struct {
	shards    Sharded
	now, next []int
	told      []int // now, then -1, then next
}

// hint names the shards of the batch at p.offset, and those that this rank will reach half a shard later.
// The first batch gets the network to itself.
func (p *pass) hint() error {
	if p.shards == nil {
		return nil
	}
	s := p.sequence
	p.now, p.next = p.shardsAt(p.now, p.offset), p.next[:0]
	if len(p.told) > 0 {
		atOnce := s.lanes
		if p.NoShuffle {
			atOnce = 1
		}
		steps := 1 + s.Len()/(len(s.edges)-1)*atOnce/(2*s.batch)
		lastWhole := max(p.offset, (s.Len()/s.batch-1)*s.batch)
		p.next = slices.DeleteFunc(p.shardsAt(p.next, min(p.offset+steps*s.batch, lastWhole)), func(shard int) bool { return slices.Contains(p.now, shard) })
	}
	if n := len(p.now); len(p.told) == n+1+len(p.next) && slices.Equal(p.told[:n], p.now) && slices.Equal(p.told[n+1:], p.next) {
		return nil
	}
	p.told = append(append(append(p.told[:0], p.now...), -1), p.next...)
	return p.shards.Prefetch(p.now, p.next)
}

func (p *pass) shardsAt(dst []int, offset int) []int {
	dst = dst[:0]
	for start, end := p.sequence.Share(offset, p.Rank, p.Ranks); start < end; start++ {
		if _, shard := p.sequence.At(start); !slices.Contains(dst, shard) {
			dst = append(dst, shard)
		}
	}
	return dst
}
