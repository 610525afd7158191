package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
)

// A protocol is a format of requests for predictions and of their replies: [plain] or [v2].
type protocol interface {
	// decode parses x.body, and sets x.inputs and x.wanted. If it sets x.files, the input has only its shape.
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
	files       []file // the images that came as files
	job                // it holds the inputs and outputs

	top int       // for the plain protocol: the K of ?top=K, or 0
	v2  v2Request // for the v2 protocol

	reservedBytes int64 // its share of shared.requestBytes
	queuedRows    int64 // its share of Handler.queuedRows
}

var exchangePool = sync.Pool{New: func() any {
	return &exchange{job: job{wake: make(chan *worker, 1)}}
}}

// prepare gives an exchange an empty array for each input and output of a model, and wants none of the outputs.
func (x *exchange) prepare(s *signature) {
	x.inputs = resize(x.inputs, len(s.inputs))
	for i := range x.inputs {
		x.inputs[i].Reset(s.inputs[i].dtype)
	}
	x.outputs = resize(x.outputs, len(s.own.Outputs))
	for i := range x.outputs {
		x.outputs[i].Reset(s.own.Outputs[i].DType)
	}
	x.wanted = resize(x.wanted, len(x.outputs))
	clear(x.wanted)
}

// recycle returns an exchange to the pool, unless a rare large request has grown its buffers.
func (x *exchange) recycle() {
	const maxPooledBytes = 8 << 20
	clear(x.files)
	x.files = x.files[:0]
	x.ctx = nil
	x.v2.reset(0) // it points into the version
	if cap(x.body)+cap(x.reply)+capacity(x.inputs)+capacity(x.outputs) < maxPooledBytes {
		exchangePool.Put(x)
	}
}

// capacity returns the memory that arrays hold, counting those beyond the slice's length.
func capacity(arrays []tensorjson.Array) (bytes int) {
	arrays = arrays[:cap(arrays)]
	for i := range arrays {
		bytes += cap(arrays[i].Data)
	}
	return bytes
}

// resize returns a slice of length n, with the elements that s's memory holds.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// statusClientLeft is the status that is counted, as nginx does, for a client that left before its answer.
const statusClientLeft = 499

// predict serves a request for predictions, and records it in the metrics.
func (h *Handler) predict(w http.ResponseWriter, r *http.Request, p protocol) {
	arrived := time.Now()
	x := exchangePool.Get().(*exchange)
	x.modelName = h.name
	x.ctx = r.Context()
	x.deadline = arrived.Add(h.timeout())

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

	h.releaseMemory(x)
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
		return statusf(http.StatusRequestEntityTooLarge, "a request's inputs may hold up to %d numbers", maxNumbers)
	case errors.Is(err, nn.ErrTooLarge):
		return statusError{http.StatusRequestEntityTooLarge, err}
	case errors.Is(err, nn.ErrInput):
		return badRequest(err)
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

	x.prepare(&v.signature)
	if err := h.process(&x.job, len(x.body), func() error { return badRequest(p.decode(x, v, r)) }); err != nil {
		return err
	}
	x.requestRows = 1
	if v.batched {
		x.requestRows = x.inputs[0].Shape[0]
	}
	if x.requestRows > 1 {
		if err := h.admit(x, x.requestRows); err != nil {
			return err
		}
	}

	// The queue bounds the memory of a classifier's usual images. Other tensors vary in size, so their bytes count.
	counted := !v.fitsPlan(&x.job)
	if counted {
		if err := h.reserve(x, bytesOf(x.inputs)); err != nil {
			return err
		}
	}
	if err := h.decodeFiles(x, v); err != nil {
		return err
	}
	if err := h.infer(x, v, counted); err != nil {
		return err
	}

	x.reply = x.reply[:0]
	x.deadline = x.deadline.Add(h.timeout()) // what has been computed is worth a longer wait
	err = h.process(&x.job, int(bytesOf(x.outputs)), func() error {
		p.encode(x, v, header)
		return nil
	})
	if err != nil {
		return err
	}
	if counted {
		_ = h.reserve(x, int64(len(x.reply))) // it exists already, so it can only turn other requests away
	}
	return nil
}

// bytesOf returns the memory that arrays take, once any files have been decoded into them.
func bytesOf(arrays []tensorjson.Array) (bytes int64) {
	for i := range arrays {
		bytes += int64(graph.Size(arrays[i].Shape) * arrays[i].DType.Size())
	}
	return bytes
}

// infer computes x.outputs from x.inputs.
// It submits one batch at a time, so that a large request does not hold up the others.
func (h *Handler) infer(x *exchange, v *version, counted bool) error {
	start := time.Now()
	rows := x.requestRows
	var computing time.Duration
	for x.lo = 0; x.lo < rows; x.lo = x.hi {
		x.hi = min(x.lo+v.maxBatch, rows)
		if err := v.run(&x.job, h.metrics); err != nil {
			return err
		}
		computing += x.ended.Sub(x.began)

		if counted && x.lo == 0 { // the first job shows the size of a row's outputs
			if err := h.reserve(x, bytesOf(x.outputs)/int64(x.hi)*int64(rows)); err != nil {
				return err
			}
		}
	}

	if v.classes > 0 {
		if !scores.Finite(x.outputs[0].Floats()) {
			return statusf(http.StatusBadRequest, "%w: are the images normalised?", errNotFinite)
		}
		h.noteAnswers(x, v)
	}
	queued := x.ended.Sub(start) - computing
	h.metrics.recordInference(rows, queued, computing)
	return nil
}
