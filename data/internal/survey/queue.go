package survey

import (
	"runtime"

	"github.com/gaggle-ml/gaggle/data"
)

// A Queue decodes on every core, and takes the results in order. One goroutine uses it.
type Queue struct {
	idle    chan *data.Example // one for each core, which bounds the memory for pixels
	pending []chan func()      // the oldest first
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	q := &Queue{idle: make(chan *data.Example, runtime.GOMAXPROCS(0))}
	for range cap(q.idle) {
		q.idle <- new(data.Example)
	}
	return q
}

// Go starts work, which may use scratch until it returns. A later call of Go or Wait runs the function that it returns.
func (q *Queue) Go(work func(scratch *data.Example) (finish func())) {
	q.drain(4 * cap(q.idle)) // the slack keeps the cores busy beside a slow image
	result := make(chan func(), 1)
	q.pending = append(q.pending, result)
	scratch := <-q.idle
	go func() {
		result <- work(scratch)
		q.idle <- scratch
	}()
}

// Wait finishes all the work.
func (q *Queue) Wait() { q.drain(0) }

func (q *Queue) drain(keep int) {
	for ; len(q.pending) > keep; q.pending = q.pending[1:] {
		finish := <-q.pending[0]
		finish()
	}
}
