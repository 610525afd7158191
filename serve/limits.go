package serve

// Two limits keep an overloaded server's memory bounded, and each answers 503 at once: one on the rows that are
// queued for each model, and one on the bytes of all requests.

import (
	"net/http"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// defaultQueue returns how many rows may be queued if Config.Queue is 0.
func (s *signature) defaultQueue() int64 {
	const minRows, freeRows, queueBytes = 128, 1024, 64_000_000
	rowBytes := 0
	for _, input := range s.inputs {
		shape := input.Shape
		switch {
		case s.imageShape != nil:
			shape = s.imageShape
		case s.batched:
			shape = shape[1:]
		}
		if !graph.Known(shape) {
			return freeRows
		}
		rowBytes += graph.Size(shape) * input.dtype.Size()
	}
	return int64(max(minRows, queueBytes/max(rowBytes, 1)))
}

// queueLimit returns how many rows may be queued.
func (h *Handler) queueLimit() int64 {
	if h.Queue > 0 {
		return int64(h.Queue)
	}
	return h.defaultQueue.Load()
}

// admit makes a request count for a number of rows in the queue, and returns an error if the queue was already full.
// Either way, the caller must later give the rows back with setQueuedRows(x, 0).
func (h *Handler) admit(x *exchange, rows int) error {
	otherRows := h.setQueuedRows(x, rows)
	if h.queueFull(otherRows) {
		return h.queueFullError()
	}
	return nil
}

// setQueuedRows sets how many rows a request counts for in the queue, and returns the rows of all other requests.
// One atomic addition does both, so of two requests that join at once only the later sees the other's rows, and they
// cannot both be refused on each other's account.
func (h *Handler) setQueuedRows(x *exchange, rows int) (otherRows int64) {
	before, after := x.queuedRows, int64(rows)
	switch {
	case before == 0 && after > 0:
		h.queuedRequests.Add(1)
	case before > 0 && after == 0:
		h.queuedRequests.Add(-1)
	}
	x.queuedRows = after
	return h.queuedRows.Add(after-before) - after
}

// queueFull reports whether the rows of other requests leave no room. A request's own rows do not count,
// or one that is larger than the limit could never be served.
func (h *Handler) queueFull(otherRows int64) bool {
	limit := max(h.queueLimit(), 1) // the default is 0 until a version has loaded
	return otherRows >= limit || h.queuedRequests.Load() > maxQueuedRequests
}

func (h *Handler) queueFullError() error {
	return statusf(http.StatusServiceUnavailable, "%s is busy: its queue of %d rows is full", h.name, h.queueLimit())
}

// reserve counts more bytes against the memory for requests. It returns an error if that is then over its limit, unless
// this request is the only one, or its model has little. Either way the bytes count until releaseMemory.
func (h *Handler) reserve(x *exchange, bytes int64) error {
	x.reservedBytes += bytes
	total := h.requestBytes.Add(bytes)
	own := h.ownBytes.Add(bytes)
	if total > max(2*h.maxBody(), 256<<20, x.reservedBytes) && own > guaranteedBytes {
		return statusf(http.StatusServiceUnavailable, "the server is busy: its memory for requests is full")
	}
	return nil
}

// releaseMemory gives back all that a request reserved.
func (h *Handler) releaseMemory(x *exchange) {
	h.requestBytes.Add(-x.reservedBytes)
	h.ownBytes.Add(-x.reservedBytes)
	x.reservedBytes = 0
}
