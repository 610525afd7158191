package serve

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// firstBodyBuffer is the most memory that a body gets before any of it has arrived.
const firstBodyBuffer = 64 << 10

// readBody reads a request's whole body into x.body, and decompresses it.
// The caller must call releaseMemory, even after an error.
func (h *Handler) readBody(x *exchange, r *http.Request) error {
	if r.ContentLength > h.maxBody() {
		return bodyTooLargeError(h.maxBody())
	}
	if err := h.readAll(x, r.Body, r.ContentLength); err != nil {
		return err
	}

	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "gzip", "x-gzip", "deflate":
		return h.inSlot(&x.job, func() error { return h.inflate(x, encoding) })
	case "br", "zstd", "compress":
		return statusf(http.StatusUnsupportedMediaType, "expected the encoding gzip or deflate, found %s", encoding)
	}
	return nil // any other value is ignored, since some clients put a character set there
}

// inflate replaces x.body with what it holds in gzip or, for "deflate", in zlib's format.
func (h *Handler) inflate(x *exchange, encoding string) (err error) {
	var r io.Reader
	if encoding == "deflate" {
		r, err = zlib.NewReader(bytes.NewReader(x.body))
	} else {
		r, err = gzip.NewReader(bytes.NewReader(x.body))
	}
	if err != nil {
		return statusf(http.StatusBadRequest, "the body cannot be read as %s: %w", encoding, err)
	}
	x.body = nil // r is reading that memory
	return h.readAll(x, r, -1)
}

// readAll sets x.body to all that r holds. The length is what was announced, or -1.
func (h *Handler) readAll(x *exchange, r io.Reader, length int64) error {
	limit := h.maxBody()
	x.body = x.body[:0]
	var room int64 // the memory that has been reserved for it
	for {
		if int64(len(x.body)) == room {
			grown := nextBodySize(room, length, limit)
			if err := h.growBody(x, grown-room); err != nil {
				return err
			}
			room = grown
		}
		n, err := r.Read(x.body[len(x.body):room])
		x.body = x.body[:len(x.body)+n]

		// The http.Server that a Handler is mounted in may have no ReadTimeout,
		// so a body that arrives in small pieces is also checked against the request's own deadline.
		trickling := err == nil && n < firstBodyBuffer && len(x.body) < int(length)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), trickling && time.Now().After(x.deadline):
			return statusf(http.StatusRequestTimeout, "the body did not arrive within %v", h.timeout())
		case err != nil && err != io.EOF:
			return statusf(http.StatusBadRequest, "the body cannot be read: %w", err)
		case int64(len(x.body)) > limit:
			return bodyTooLargeError(limit)
		case err == io.EOF:
			return nil
		}
	}
}

// growBody reserves and allocates more bytes for x.body. Fresh memory is slow to clear, so that takes its turn too.
func (h *Handler) growBody(x *exchange, bytes int64) error {
	if err := h.reserve(x, bytes); err != nil {
		return err
	}
	if int(bytes) <= cap(x.body)-len(x.body) {
		return nil
	}
	return h.process(&x.job, int(bytes), func() error {
		x.body = slices.Grow(x.body, int(bytes))
		return nil
	})
}

// nextBodySize returns the memory for a body that has filled what it had. It grows fourfold as the body arrives,
// so a client cannot take much merely by announcing a large length.
func nextBodySize(room, length, limit int64) int64 {
	// The extra byte leaves room for the read that finds the end, or finds that the body is too large.
	size := max(4*room, firstBodyBuffer)
	size = min(size, limit+1)
	if length >= room { // it is -1 if it is unknown
		size = min(size, length+1)
	}
	return size
}

func bodyTooLargeError(limit int64) error {
	return statusf(http.StatusRequestEntityTooLarge, "a request may take up to %d bytes", limit)
}
