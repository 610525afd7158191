package data

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// taskSize is about how many input values a worker takes on at once: one photograph, or some dozens of small images.
const taskSize = 16 << 10

// A task is a range of a batch's rows, for one worker to fill.
type task struct {
	batch      *Batch
	start, end int
}

// pending counts the work that is left on a batch.
type pending struct {
	tasks sync.WaitGroup
	rows  atomic.Int64

	// doomedAt is the first row of a task that has doomed the batch, or else the number of rows. The tasks after it
	// are dropped, since finish never reaches them.
	doomedAt atomic.Int64
}

// runWorkers is like runInline, but workers fill the next batches while the consumer has the current one.
//
// Each batch goes round a loop. The planner takes it from free, chooses its samples, queues its rows as tasks, and
// puts it in planned. The calling goroutine takes it from there, waits for its tasks, yields it, and frees it.
// Workers share a batch by rows, so more workers need no more memory.
func (p *pass) runWorkers(ctx context.Context, yield func(*Batch) bool) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	tasks := make(chan task, 4*p.Workers)
	free := make(chan *Batch, batchesInUse)
	planned := make(chan *Batch, batchesInUse)
	for i := range p.batches {
		p.batches[i].pending = new(pending)
		free <- &p.batches[i]
	}
	for range p.Workers {
		running.Go(func() { p.work(ctx, tasks) })
	}
	var planErr error // read only once planned is closed
	running.Go(func() {
		defer close(planned)
		defer close(tasks)
		planErr = p.planAll(ctx, free, tasks, planned)
	})

	b := <-planned
	for b != nil {
		b.pending.tasks.Wait()
		select {
		case b.next = <-planned: // for NextInput
		default:
		}
		next := b.next // read now, since the planner resets it once b is free

		if err := p.finish(ctx, b); err != nil {
			return err
		}
		if !yield(b) {
			return nil
		}
		free <- b
		b = next
		if b == nil {
			b = <-planned
		}
	}
	return planErr
}

// planAll plans each batch that is left of the epoch, as soon as there is a free one to hold it.
func (p *pass) planAll(ctx context.Context, free <-chan *Batch, tasks chan<- task, planned chan<- *Batch) error {
	rowsPerTask := max(1, taskSize/p.rowSize)
	for p.offset < p.sequence.Len() {
		var b *Batch
		select {
		case b = <-free:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := p.plan(b); err != nil {
			return err
		}
		rows := len(b.Samples)
		b.pending.rows.Store(int64(rows))
		b.pending.doomedAt.Store(int64(rows))
		for start := 0; start < rows; start += rowsPerTask {
			b.pending.tasks.Add(1)
			tasks <- task{b, start, min(start+rowsPerTask, rows)}
		}
		planned <- b
	}
	return nil
}

// work fills rows until there are no more tasks.
func (p *pass) work(ctx context.Context, tasks <-chan task) {
	var buffers sampleBuffers
	for t := range tasks {
		doomedAt, start := &t.batch.pending.doomedAt, int64(t.start)
		if start < doomedAt.Load() && !p.fill(ctx, t.batch, t.start, t.end, &buffers) {
			doomedAt.Store(start)
		}
		t.batch.pending.rows.Add(-int64(t.end - t.start))
		t.batch.pending.tasks.Done()
	}
}

// NextInput returns the Input of the batch that follows, so that it can be sent to a GPU early. It never waits:
// it returns nil unless workers have finished that batch, and have no sample to leave out of it.
func (b *Batch) NextInput() []float32 {
	if b.next == nil || b.next.pending.rows.Load() > 0 {
		return nil
	}
	if slices.ContainsFunc(b.next.failures, func(err error) bool { return err != nil }) {
		return nil
	}
	return b.next.Input
}
