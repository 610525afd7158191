package serve

// Batching has no goroutine of its own, and no timer that waits for a batch to fill. A version has a few workers, and
// the goroutines of requests take turns to run them:
//
//   - A job that finds an idle worker takes it. Otherwise the job joins the version's waiting list, and blocks.
//   - The job that holds a worker is the leader of a batch. It adds as many waiting jobs as fit, oldest first, computes
//     them all, and wakes them.
//   - The leader then hands the worker to the oldest job that still waits, which leads the next batch.
//
// So a lone request never waits, and batches grow with the load. Whoever removes a job from the waiting list owns it,
// and must send exactly once on its wake channel; after that only the job's own goroutine may touch it.

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// A job is the rows of one request, or as many of them as fit in a batch.
type job struct {
	ctx           context.Context // the request's, which is cancelled if the client leaves
	deadline      time.Time
	input, output []float32

	// wake ends the job's wait: with a worker if the job is to lead a batch, or with nil if it has been computed or has
	// expired. It has room for one value, so a send never blocks.
	wake chan *worker

	err          error
	began, ended time.Time // of the batch that computed it
}

// expired returns an error if the job is past its deadline or its client has left.
func (j *job) expired(now time.Time) error {
	if now.After(j.deadline) {
		return context.DeadlineExceeded
	}
	return j.ctx.Err()
}

// run returns once a job has been computed, by this goroutine or another, or has expired.
func (v *version) run(j *job, m *modelMetrics) error {
	w := v.takeWorkerOrEnqueue(j)
	if w == nil {
		w = <-j.wake
	} else if w.smallPlan != nil && len(j.input) <= smallBatch*v.rowSize {
		// A tiny model is far cheaper per row in a batch, but finishes before another request could queue.
		// Yielding lets the requests that have arrived, and only lack a core, join this batch.
		runtime.Gosched()
	}
	if w != nil {
		v.leadBatch(w, j, m)
	}
	return j.err
}

// takeWorkerOrEnqueue returns an idle worker. If there is none, it puts the job on the waiting list and returns nil.
func (v *version) takeWorkerOrEnqueue(j *job) *worker {
	v.mu.Lock()
	defer v.mu.Unlock()
	if last := len(v.idle) - 1; last >= 0 {
		w := v.idle[last]
		v.idle = v.idle[:last]
		return w
	}

	v.waiting = append(v.waiting, j)
	if !v.sweepScheduled {
		v.sweepScheduled = true
		time.AfterFunc(sweepInterval, v.sweep)
	}
	return nil
}

// sweepInterval is how late a waiting job may learn that it has expired.
const sweepInterval = 5 * time.Millisecond

// sweep fails the waiting jobs that have expired, and schedules itself again while any still wait.
// One timer for the whole list costs less than one for each job.
func (v *version) sweep() {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	v.waiting = slices.DeleteFunc(v.waiting, func(j *job) bool {
		err := j.expired(now)
		if err == nil {
			return false
		}
		j.err = err
		j.wake <- nil
		return true
	})

	v.sweepScheduled = len(v.waiting) > 0
	if v.sweepScheduled {
		time.AfterFunc(sweepInterval, v.sweep)
	}
}

// leadBatch computes the leader's job together with the waiting jobs that fit, wakes those, and gives up the worker.
func (v *version) leadBatch(w *worker, leader *job, m *modelMetrics) {
	began := time.Now()
	if rows := v.fillBatch(w, leader, began); rows > 0 {
		w.compute(rows)
		m.batchSize.Observe(float64(rows))
	}
	ended := time.Now()

	for _, j := range w.batch {
		j.began, j.ended = began, ended
		if j != leader {
			j.wake <- nil
		}
	}
	clear(w.batch)
	w.batch = w.batch[:0]
	v.release(w)
}

// fillBatch puts the leader in the worker's batch, and then moves waiting jobs there while they fit. It returns the
// number of rows to compute. A job that has expired joins the batch with its err set, and takes no rows.
func (v *version) fillBatch(w *worker, leader *job, now time.Time) (rows int) {
	size := 0 // in numbers
	add := func(j *job) {
		j.err = j.expired(now)
		if j.err == nil {
			size += len(j.input)
		}
		w.batch = append(w.batch, j)
	}
	add(leader)

	v.mu.Lock()
	defer v.mu.Unlock()
	for _, j := range v.waiting {
		if size+len(j.input) > len(w.input) {
			break
		}
		add(j)
	}
	moved := len(w.batch) - 1
	v.waiting = slices.Delete(v.waiting, 0, moved)
	return size / v.rowSize
}

// release hands a worker to the job that has waited longest, or else marks it idle.
func (v *version) release(w *worker) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.waiting) == 0 {
		v.idle = append(v.idle, w)
		return
	}
	v.waiting[0].wake <- w
	v.waiting = slices.Delete(v.waiting, 0, 1)
}

// compute runs the model on the jobs of the batch that have not expired, and sets their outputs and errors.
func (w *worker) compute(rows int) {
	plan := w.plan
	if rows <= smallBatch && w.smallPlan != nil {
		plan = w.smallPlan
	}
	if len(w.batch) == 1 { // a lone job needs no copying
		j := w.batch[0]
		j.err = plan.Run(j.output, j.input)
		return
	}

	input := w.input[:0]
	for _, j := range w.batch {
		if j.err == nil {
			input = append(input, j.input...)
		}
	}

	err := plan.Run(w.output, input)

	output := w.output
	for _, j := range w.batch {
		if j.err == nil {
			j.err = err
			n := copy(j.output, output)
			output = output[n:]
		}
	}
}
