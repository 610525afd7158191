package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

// A protocol is a format of requests for predictions and of their replies: [plain] or [v2].
type protocol interface {
	// decode parses x.body, and sets either x.images or x.files.
	decode(x *exchange, v *version, r *http.Request) error
	// encode appends the reply for x.outputs to x.reply, and sets its headers.
	encode(x *exchange, v *version, header http.Header)
}

// An exchange holds the state and buffers of one request for predictions.
// Exchanges are pooled, so that a steady stream of requests allocates no buffers.
type exchange struct {
	modelName   string
	body, reply []byte
	parser      tensorjson.Parser
	files       []file           // the images that came as files
	images      tensorjson.Array // the model's input, one row for each image
	outputs     []float32        // the model's scores, one row for each image
	job         job

	top int       // for the plain protocol: the K of ?top=K, or 0
	v2  v2Request // for the v2 protocol

	reservedBytes int64 // its share of shared.bodyBytes
	queuedRows    int64 // its share of Handler.queuedRows
}

var exchangePool = sync.Pool{New: func() any {
	return &exchange{job: job{wake: make(chan *worker, 1)}}
}}

// recycle returns an exchange to the pool, unless a rare large request has grown its buffers.
func (x *exchange) recycle() {
	const maxPooledBytes = 8 << 20
	clear(x.files)
	x.files = x.files[:0]
	x.job.ctx = nil
	if cap(x.body)+cap(x.reply)+4*cap(x.images.Values) < maxPooledBytes {
		exchangePool.Put(x)
	}
}

// resize returns a slice of length n with unspecified contents, in s's memory if that is large enough.
func resize(s []float32, n int) []float32 { return slices.Grow(s[:0], n)[:n] }

// statusClientLeft is the status that is counted, as nginx does, for a client that left before its answer.
const statusClientLeft = 499

// predict serves a request for predictions, and records it in the metrics.
func (h *Handler) predict(w http.ResponseWriter, r *http.Request, p protocol) {
	arrived := time.Now()
	x := exchangePool.Get().(*exchange)
	x.modelName = h.name
	x.job.ctx = r.Context()
	x.job.deadline = arrived.Add(h.timeout())

	err := h.buildReply(x, w.Header(), r, p)
	h.setQueuedRows(x, 0)
	if err == nil {
		writeBody(w, http.StatusOK, x.reply)
	} else {
		// A client that seems to have left may have closed only its sending half. If nothing were written,
		// net/http would tell it 200.
		err = h.translateError(err)
		writeError(w, err)
	}

	h.releaseBody(x)
	h.metrics.recordRequest(statusOf(err), time.Since(arrived))
	x.recycle()
}

// translateError gives the errors of other packages the status and message that a client should see.
func (h *Handler) translateError(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return statusf(http.StatusGatewayTimeout,
			"%s could not be run within %v of the request's arrival", h.name, h.timeout())
	case errors.Is(err, context.Canceled):
		return statusError{statusClientLeft, err}
	case errors.Is(err, tensorjson.ErrTooMany):
		return statusf(http.StatusRequestEntityTooLarge, "a request's images may hold up to %d numbers", maxNumbers)
	}
	return err
}

// buildReply reads a request, runs the model on it, and leaves the reply in x.reply.
//
// The order of its steps matters under load. The whole body is read before the request joins the queue, so that slow
// clients cannot fill the queue. The request joins before its body is parsed, so that a refusal costs little: it counts
// as one row until the true number is known.
func (h *Handler) buildReply(x *exchange, header http.Header, r *http.Request, p protocol) error {
	if h.queueFull(h.queuedRows.Load()) {
		// A client that is still sending might never read the refusal, so drain its body.
		// One that sent "Expect: 100-continue" is waiting for an answer first.
		if r.Header.Get("Expect") == "" {
			_, _ = io.CopyN(io.Discard, r.Body, h.maxBody())
		}
		return h.queueFullError()
	}
	if err := h.readBody(x, r); err != nil {
		return err
	}

	v, err := h.acquire()
	if err != nil {
		return err
	}
	defer v.requests.Done()
	if err := h.admit(x, 1); err != nil {
		return err
	}

	x.images.Values = x.images.Values[:0]
	if err := p.decode(x, v, r); err != nil {
		return badRequest(err)
	}
	rows := max(len(x.files), len(x.images.Values)/v.rowSize)
	if rows > v.maxRequestRows() {
		return statusf(http.StatusRequestEntityTooLarge,
			"a request to %s may hold up to %d images, found %d", h.name, v.maxRequestRows(), rows)
	}
	if rows > 1 {
		if err := h.admit(x, rows); err != nil {
			return err
		}
	}

	if err := h.decodeFiles(x, v); err != nil {
		return err
	}
	if err := h.classify(x, v, rows); err != nil {
		return err
	}
	x.reply = x.reply[:0]
	p.encode(x, v, header)
	return nil
}

// classify computes x.outputs from x.images.
// It submits one batch at a time, so that a large request does not hold up the others.
func (h *Handler) classify(x *exchange, v *version, rows int) error {
	start := time.Now()
	x.outputs = resize(x.outputs, rows*v.classes)

	j := &x.job
	var computing time.Duration
	for lo := 0; lo < rows; lo += v.maxBatch {
		hi := min(lo+v.maxBatch, rows)
		j.input = x.images.Values[lo*v.rowSize : hi*v.rowSize]
		j.output = x.outputs[lo*v.classes : hi*v.classes]
		if err := v.run(j, h.metrics); err != nil {
			return err
		}
		computing += j.ended.Sub(j.began)
	}

	if !scores.Finite(x.outputs) {
		return statusf(http.StatusBadRequest, "%w: are the images normalised?", errNotFinite)
	}
	queued := j.ended.Sub(start) - computing
	h.metrics.recordInference(rows, queued, computing)
	return nil
}
