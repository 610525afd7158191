package serve

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// A job is up to a batch of one request's rows.
type job struct {
	ctx           context.Context
	deadline      time.Time
	input, output []float32

	// wake gives a job that is waiting a worker to lead with, or nil once another has dealt with it.
	wake chan *worker

	err          error
	began, ended time.Time // of its computation
}

func (j *job) expired(now time.Time) error {
	if now.After(j.deadline) {
		return context.DeadlineExceeded
	}
	return j.ctx.Err()
}

// run computes a job. If a worker is idle, the caller runs it at once. Otherwise the job waits: either another takes it
// along, or it is handed the next free worker, and takes along whatever has queued behind it.
func (v *version) run(j *job, m *meters) error {
	var w *worker
	v.mu.Lock()
	if last := len(v.idle) - 1; last >= 0 {
		w, v.idle = v.idle[last], v.idle[:last]
	} else if v.waiting = append(v.waiting, j); !v.sweeping {
		v.sweeping = true
		time.AfterFunc(sweepEvery, v.sweep)
	}
	v.mu.Unlock()
	if w == nil {
		w = <-j.wake
	} else if w.few != nil && len(j.input) <= fewRows*v.rowSize {
		// A tiny model is done before another request could queue, and yet is far cheaper by the batch.
		// So those that have arrived, and only lack a core, get to queue first.
		runtime.Gosched()
	}
	if w != nil {
		v.lead(w, j, m)
	}
	return j.err
}

// sweepEvery is how late a waiting job may learn that it has expired.
const sweepEvery = 5 * time.Millisecond

// sweep drops the waiting jobs that have expired. One timer for the queue costs less than one for each job.
func (v *version) sweep() {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	v.waiting = slices.DeleteFunc(v.waiting, func(j *job) bool {
		err := j.expired(now)
		if err != nil {
			j.err = err
			j.wake <- nil
		}
		return err != nil
	})
	if v.sweeping = len(v.waiting) > 0; v.sweeping {
		time.AfterFunc(sweepEvery, v.sweep)
	}
}

func (v *version) lead(w *worker, leader *job, m *meters) {
	began, size := time.Now(), 0
	take := func(j *job) {
		if j.err = j.expired(began); j.err == nil {
			size += len(j.input)
		}
		w.batch = append(w.batch, j)
	}
	take(leader)
	v.mu.Lock()
	for _, j := range v.waiting {
		if size+len(j.input) > len(w.input) {
			break
		}
		take(j)
	}
	v.waiting = slices.Delete(v.waiting, 0, len(w.batch)-1)
	v.mu.Unlock()

	if size > 0 {
		w.compute(v, size/v.rowSize)
		m.batch.Observe(float64(size / v.rowSize))
	}
	ended := time.Now()
	for _, j := range w.batch {
		if j.began, j.ended = began, ended; j != leader {
			j.wake <- nil
		}
	}
	clear(w.batch)
	w.batch = w.batch[:0]
	v.release(w)
}

// release hands a worker to the job that has waited longest, if there is one.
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

// compute runs the jobs of the batch that have not expired.
func (w *worker) compute(v *version, rows int) {
	plan := w.many
	if rows <= fewRows && w.few != nil {
		plan = w.few
	}
	if j := w.batch[0]; len(w.batch) == 1 {
		j.err = plan.Run(j.output, j.input)
		return
	}
	input, output := w.input[:0], w.output
	for _, j := range w.batch {
		if j.err == nil {
			input = append(input, j.input...)
		}
	}
	err := plan.Run(output, input)
	for _, j := range w.batch {
		if j.err == nil {
			j.err, output = err, output[copy(j.output, output):]
		}
	}
}
