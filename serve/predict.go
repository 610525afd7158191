package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

// A dialect is a form of requests and replies.
type dialect interface {
	// decode sets either the exchange's images or its files.
	decode(x *exchange, v *version, r *http.Request) error
	// encode appends the body of the reply to the exchange's, and sets its headers.
	encode(x *exchange, v *version, header http.Header)
}

// An exchange is the memory of one request. It is used again.
type exchange struct {
	name        string // of the model
	body, reply []byte
	parser      tensorjson.Parser
	images      tensorjson.Array
	files       []file
	outputs     []float32
	job         job

	top int       // for the plain dialect
	v2  v2Request // for the other

	charged, admitted int64 // bytes of the server's, and rows of the model's
}

var exchanges = sync.Pool{New: func() any {
	return &exchange{job: job{wake: make(chan *worker, 1)}}
}}

// statusLeft is what is counted, as nginx does, for a client that left before its answer.
const statusLeft = 499

func (h *Handler) predict(w http.ResponseWriter, r *http.Request, d dialect) {
	const worthKeeping = 8 << 20
	x, arrived := exchanges.Get().(*exchange), time.Now()
	x.name, x.job.ctx, x.job.deadline = h.name, r.Context(), arrived.Add(h.timeout())
	err := h.answer(x, w, r, d)
	h.admit(x, 0)
	if err == nil {
		send(w, http.StatusOK, x.reply)
	} else {
		err = h.explain(err)
		fail(w, err) // even to a client that seems to have left, which would otherwise be sent 200
	}
	h.buffered.Add(-x.charged)
	h.meters.answered(statusOf(err), time.Since(arrived))
	clear(x.files)
	if x.job.ctx, x.files, x.charged = nil, x.files[:0], 0; cap(x.body)+cap(x.reply)+4*cap(x.images.Values) < worthKeeping {
		exchanges.Put(x)
	}
}

func (h *Handler) explain(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return statusf(http.StatusGatewayTimeout, "%s could not be run within %v of the request's arrival", h.name, h.timeout())
	case errors.Is(err, context.Canceled):
		return statusError{statusLeft, err}
	case errors.Is(err, tensorjson.ErrTooMany):
		return statusf(http.StatusRequestEntityTooLarge, "a request's images may hold up to %d numbers", maxNumbers)
	}
	return err
}

// answer reads the whole body before it takes a place in the queue, so that slow clients cannot fill that,
// and it takes the place before it decodes, so that a request that is refused costs little.
func (h *Handler) answer(x *exchange, w http.ResponseWriter, r *http.Request, d dialect) error {
	if h.full(h.rows.Load()) {
		if r.Header.Get("Expect") == "" { // or the client might never get to read the refusal
			_, _ = io.CopyN(io.Discard, r.Body, h.maxBody())
		}
		return h.busy()
	}
	if err := h.read(x, r); err != nil {
		return err
	}
	v, err := h.acquire()
	if err != nil {
		return err
	}
	defer v.requests.Done()
	if h.full(h.admit(x, 1)) {
		return h.busy()
	}
	x.images.Values = x.images.Values[:0]
	if err := d.decode(x, v, r); err != nil {
		return badRequest(err)
	}
	rows := max(len(x.files), len(x.images.Values)/v.rowSize)
	if rows > max(1, maxNumbers/v.rowSize) {
		return statusf(http.StatusRequestEntityTooLarge, "a request to %s may hold up to %d images, found %d", h.name, max(1, maxNumbers/v.rowSize), rows)
	}
	if rows > 1 && h.full(h.admit(x, rows)) {
		return h.busy()
	}
	if err := h.prepare(x, v); err != nil {
		return err
	}
	if err := h.classify(x, v, rows); err != nil {
		return err
	}
	x.reply = x.reply[:0]
	d.encode(x, v, w.Header())
	return nil
}

// admit sets how many rows a request counts for, and returns the others' at that instant,
// so that two requests never refuse each other.
func (h *Handler) admit(x *exchange, rows int) (others int64) {
	if change := min(int64(rows), 1) - min(x.admitted, 1); change != 0 {
		h.waiting.Add(change)
	}
	others = h.rows.Add(int64(rows)-x.admitted) - int64(rows)
	x.admitted = int64(rows)
	return others
}

// queueLimit returns how many images may wait.
func (h *Handler) queueLimit() int64 {
	if h.Queue > 0 {
		return int64(h.Queue)
	}
	return h.defaultQueue.Load()
}

// full reports whether the others' rows leave no room. Any request fits in a queue that is not full.
func (h *Handler) full(others int64) bool {
	return others >= max(h.queueLimit(), 1) || h.waiting.Load() > maxWaiting
}

func (h *Handler) busy() error {
	return statusf(http.StatusServiceUnavailable, "%s is busy: its queue of %d images is full", h.name, h.queueLimit())
}

// read takes memory as the body arrives, and not on a header's word.
func (h *Handler) read(x *exchange, r *http.Request) error {
	const first = 64 << 10
	x.body = x.body[:0]
	for r.ContentLength <= h.maxBody() && int64(len(x.body)) <= h.maxBody() {
		if int64(len(x.body)) == x.charged {
			room := min(max(4*x.charged, first), h.maxBody()+1)
			if r.ContentLength >= x.charged {
				room = min(room, r.ContentLength+1)
			}
			total := h.buffered.Add(room - x.charged)
			if x.charged = room; total > 2*max(h.maxBody(), 128<<20) {
				return statusf(http.StatusServiceUnavailable, "the server is busy: its memory for requests is full")
			}
			x.body = slices.Grow(x.body, int(room)-len(x.body))
		}
		n, err := r.Body.Read(x.body[len(x.body):x.charged])
		switch x.body = x.body[:len(x.body)+n]; {
		case err == io.EOF && int64(len(x.body)) <= h.maxBody():
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded), err == nil && n < first && len(x.body) < int(r.ContentLength) && time.Now().After(x.job.deadline):
			return statusf(http.StatusRequestTimeout, "the body did not arrive within %v", h.timeout())
		case err != nil && err != io.EOF:
			return statusf(http.StatusBadRequest, "the body cannot be read: %w", err)
		}
	}
	return statusf(http.StatusRequestEntityTooLarge, "a request may take up to %d bytes", h.maxBody())
}

// classify queues a batch at a time, so that a large request lets others pass.
func (h *Handler) classify(x *exchange, v *version, rows int) error {
	j, start := &x.job, time.Now()
	var computing time.Duration
	x.outputs = slices.Grow(x.outputs[:0], rows*v.classes)[:rows*v.classes]
	for lo := 0; lo < rows; lo += v.maxBatch {
		hi := min(lo+v.maxBatch, rows)
		j.input, j.output = x.images.Values[lo*v.rowSize:hi*v.rowSize], x.outputs[lo*v.classes:hi*v.classes]
		if err := v.run(j, h.meters); err != nil {
			return err
		}
		computing += j.ended.Sub(j.began)
	}
	if !scores.Finite(x.outputs) {
		return statusf(http.StatusBadRequest, "%w: are the images normalised?", errNotFinite)
	}
	h.meters.computed(rows, j.ended.Sub(start)-computing, computing)
	return nil
}
