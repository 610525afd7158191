package serve

// Batching has no goroutine of its own, and no timer that waits for a batch to fill. A version has a few workers, and
// the goroutines of requests take turns to run them:
//
//   - A job that finds an idle worker takes it. Otherwise the job joins the version's waiting list, and blocks.
//   - The job that holds a worker is the leader of a batch. It adds as many waiting jobs of its own shapes as fit,
//     oldest first, computes them all, and wakes them.
//   - The leader then hands the worker to the oldest job that still waits, which leads the next batch.
//
// So a lone request never waits, batches grow with the load, and no shape can starve another. Whoever removes a job
// from the waiting list owns it, and must send exactly once on its wake channel; after that only the job's own
// goroutine may touch it.

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

// A job is the rows of one request, or as many of them as fit in a batch.
type job struct {
	ctx      context.Context // the request's, which is cancelled if the client leaves
	deadline time.Time
	hasSlot  bool // the request holds one of its model's slots

	inputs  []tensorjson.Array // the whole request's, in the order of the signature
	outputs []tensorjson.Array // likewise; computing the job appends its rows to each that is wanted
	wanted  []bool             // for each output

	requestRows int // 1 if the model is not batched
	lo, hi      int // the job's own among them

	// wake ends the job's wait: with a worker if the job is to lead a batch, or with nil if it has been computed or has
	// expired. It has room for one value, so a send never blocks.
	wake chan *worker

	err          error
	began, ended time.Time // of the batch that computed it
}

func (j *job) rows() int { return j.hi - j.lo }

// part returns the job's rows of an input of a batched model.
func (j *job) part(input int) []byte {
	a := &j.inputs[input]
	rowBytes := len(a.Data) / j.requestRows
	return a.Data[j.lo*rowBytes : j.hi*rowBytes]
}

// matches reports whether the rows of two jobs of a batched model have the same shapes.
func (j *job) matches(other *job) bool {
	for i := range j.inputs {
		if !slices.Equal(j.inputs[i].Shape[1:], other.inputs[i].Shape[1:]) {
			return false
		}
	}
	return true
}

// expired returns an error if the job is past its deadline or its client has left.
func (j *job) expired(now time.Time) error {
	if now.After(j.deadline) {
		return context.DeadlineExceeded
	}
	return j.ctx.Err()
}

// failIfExpired wakes a waiting job that has expired, and reports whether the caller must take it off the list.
func (j *job) failIfExpired(now time.Time) bool {
	err := j.expired(now)
	if err == nil {
		return false
	}
	j.err = err
	j.wake <- nil
	return true
}

// run returns once a job has been computed, by this goroutine or another, or has expired.
func (v *version) run(j *job, m *modelMetrics) error {
	w := v.takeWorkerOrEnqueue(j)
	if w == nil {
		w = <-j.wake
	} else if w.smallPlan != nil && j.rows() <= smallBatch {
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
	v.waiting = slices.DeleteFunc(v.waiting, func(j *job) bool { return j.failIfExpired(now) })

	v.sweepScheduled = len(v.waiting) > 0
	if v.sweepScheduled {
		time.AfterFunc(sweepInterval, v.sweep)
	}
}

// leadBatch computes the leader's job together with the waiting jobs that fit, wakes those, and gives up the worker.
func (v *version) leadBatch(w *worker, leader *job, m *modelMetrics) {
	defer v.release(w)
	began := time.Now()
	leader.err = leader.expired(began)
	if leader.err != nil {
		return
	}

	w.batch = append(w.batch[:0], leader)
	if v.batched {
		v.fillBatch(w, began)
	}
	m.batchSize.Observe(float64(rowsOf(w.batch)))
	w.compute(w.batch)
	ended := time.Now()

	for _, j := range w.batch {
		j.began, j.ended = began, ended
		if j != leader {
			j.wake <- nil
		}
	}
	clear(w.batch)
}

// fillBatch moves the waiting jobs that match the leader to the worker's batch, until one does not fit.
func (v *version) fillBatch(w *worker, now time.Time) {
	leader := w.batch[0]
	rows := leader.rows()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.waiting = slices.DeleteFunc(v.waiting, func(j *job) bool {
		if rows >= v.maxBatch || !j.matches(leader) {
			return false
		}
		if j.failIfExpired(now) {
			return true
		}
		rows += j.rows()
		if rows > v.maxBatch {
			return false
		}
		w.batch = append(w.batch, j)
		return true
	})
}

func rowsOf(jobs []*job) (rows int) {
	for _, j := range jobs {
		rows += j.rows()
	}
	return rows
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
