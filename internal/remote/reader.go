package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

var errChanged = errors.New("it changed on the server while it was in use")

// A Reader reads the file at a URL.
//
// When a transfer breaks or stalls, the Reader asks for the rest of the file in another request, so its
// caller sees one unbroken stream. Every response must have the version and size of the earlier ones, or bytes of two
// different files could be joined. Once the Reader has given up, each Read returns the same error.
//
// One goroutine uses a Reader at a time. To interrupt a Read, end the context given to [Client.Open].
type Reader struct {
	call
	version  string    // an ETag or a date; empty if none is known
	size     int64     // or UnknownSize
	answered bool      // whether any try has had the file for an answer
	kept     io.Reader // if set, the start of the file, which is read before anything from the server
	err      error     // why the Reader gave up
}

// Open begins to read the file at a URL. If version is not empty, it is one that [Client.Stat] returned, and the
// server must still have it. The context covers the reads too.
func (c Client) Open(ctx context.Context, url, version string) (*Reader, error) {
	r := c.newReader(ctx, url, version)
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

// OpenAt is like Open, but begins at an offset. It is for resuming a download whose content the caller can verify,
// since nothing else says that the earlier bytes were of the same file.
func (c Client) OpenAt(ctx context.Context, url string, offset int64) (*Reader, error) {
	r := c.newReader(ctx, url, "")
	r.offset = offset
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

// Resume is like Open, for a file of which an earlier process kept the start. The Reader gives those bytes, and then
// the rest from the server. It asks for the last of them again, and starts afresh if the server has others.
func (c Client) Resume(ctx context.Context, url, version string, kept *io.SectionReader) (*Reader, error) {
	if kept.Size() <= overlap {
		return c.Open(ctx, url, version)
	}
	r := c.newReader(ctx, url, version)
	r.offset = kept.Size() - overlap
	ours, theirs := make([]byte, overlap), make([]byte, overlap)
	if _, err := kept.ReadAt(ours, r.offset); err != nil {
		return nil, err
	}

	_, err := io.ReadFull(r, theirs)
	if err == nil && bytes.Equal(ours, theirs) {
		r.kept = kept
		return r, nil
	}
	r.endTry()
	if errors.Is(err, ErrOutage) {
		return nil, err
	}
	return c.Open(ctx, url, version)
}

// Head returns what a URL's own host says of it. A redirect to another host is not followed, but is the answer.
func (c Client) Head(ctx context.Context, url string) (header http.Header, err error) {
	call := c.newCall(ctx, url)
	defer call.endTry()
	err = call.repeat(func() error {
		request, err := call.newRequest(http.MethodHead)
		if err != nil {
			return err
		}
		response, err := call.send(request, stayOnHost)
		if err != nil {
			return err
		}
		header = response.Header
		return nil
	})
	return header, err
}

// Stat returns the version of the file at a URL, which is its ETag or date, and its size. If the server does not
// give them, they are empty and UnknownSize.
func (c Client) Stat(ctx context.Context, url string) (version string, size int64, err error) {
	r := c.newReader(ctx, url, "")
	defer r.endTry()

	if err := r.try(http.MethodHead); err != nil {
		// A signed URL is good for GET alone.
		r.endTry()
		if err := r.connect(); err != nil {
			return "", UnknownSize, err
		}
	}
	return r.version, r.size, nil
}

func (c Client) newReader(ctx context.Context, url, version string) *Reader {
	return &Reader{call: c.newCall(ctx, url), version: version, size: UnknownSize}
}

// Size returns the size of the file, or UnknownSize.
func (r *Reader) Size() int64 { return r.size }

// Version returns the file's ETag or date, or "".
func (r *Reader) Version() string { return r.version }

// Read implements [io.Reader]. It retries and resumes as the Client allows.
func (r *Reader) Read(p []byte) (int, error) {
	if r.kept != nil {
		n, err := r.kept.Read(p)
		if err != io.EOF {
			return n, err
		}
		r.kept = nil
		if n > 0 {
			return n, nil
		}
	}
	for r.err == nil {
		if r.body == nil {
			r.err = r.connect()
			continue
		}

		n, err := r.readBody(p)
		if n > 0 {
			r.offset += int64(n)
			r.noteProgress()
			return n, nil // if there was an error too, the body returns it again
		}
		if err == io.EOF && r.offset < r.size {
			err = io.ErrUnexpectedEOF
		}
		if err == nil || err == io.EOF {
			return 0, err
		}
		r.err = r.backOff(err)
	}
	return 0, r.err
}

// Close releases the connection. It never fails.
func (r *Reader) Close() error {
	r.endTry()
	return nil
}

// connect tries until it has a body that begins at r.offset, or must give up.
func (r *Reader) connect() error {
	return r.repeat(func() error { return r.try(http.MethodGet) })
}

// try makes one request, and leaves r.body at r.offset. Whether it fails or not, endTry must follow.
func (r *Reader) try(method string) error {
	request, err := r.newRequest(method)
	if err != nil {
		return err
	}
	if r.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
		weak := strings.HasPrefix(r.version, "W/") // HTTP does not allow a weak ETag in If-Range
		if r.version != "" && !weak {
			request.Header.Set("If-Range", r.version)
		}
	}
	response, err := r.send(request, followWithoutSecrets)
	if err != nil {
		return err
	}
	start, err := r.checkResponse(response)
	if err != nil {
		return err
	}
	return r.skip(r.offset - start) // a server that ignores ranges starts again from the beginning
}

// checkResponse checks that a response holds the same file as the earlier ones, and records its version and size.
// It returns the offset in the file at which the body begins, which is at most r.offset.
func (r *Reader) checkResponse(response *http.Response) (start int64, err error) {
	if code := response.StatusCode; code != http.StatusOK && code != http.StatusPartialContent {
		return 0, refusal(response)
	}
	size := response.ContentLength
	if response.StatusCode == http.StatusPartialContent {
		contentRange := response.Header.Get("Content-Range")
		var ok bool
		start, size, ok = parseContentRange(contentRange)
		if !ok || start > r.offset {
			err := fmt.Errorf("asked for the bytes from %d, and got the range %.40q", r.offset, contentRange)
			return 0, permanentError{err}
		}
	}
	version := response.Header.Get("ETag")
	if version == "" {
		version = response.Header.Get("Last-Modified")
	}

	otherVersion := r.version != "" && version != "" && version != r.version
	otherSize := r.size != UnknownSize && size != UnknownSize && size != r.size
	if otherVersion || otherSize {
		return 0, permanentError{errChanged}
	}
	// A whole body in place of a range may be an error page, so it must not even omit the version or the size.
	restarted := start == 0 && r.offset > 0 && r.answered
	if restarted && (version != r.version || size != r.size) {
		return 0, permanentError{errChanged}
	}

	r.answered = true
	r.version = cmp.Or(r.version, version)
	r.size = max(r.size, size)
	return start, nil
}

// parseContentRange parses "bytes START-LAST/SIZE". The size is UnknownSize if the server gives "*" for it.
func parseContentRange(header string) (start, size int64, ok bool) {
	var last int64
	size = UnknownSize
	n, _ := fmt.Sscanf(header, "bytes %d-%d/%d", &start, &last, &size)
	return start, size, n >= 2 && start >= 0
}

// skip discards the next n bytes of the body.
func (r *Reader) skip(n int64) error {
	buffer := make([]byte, min(n, 64<<10))
	for n > 0 {
		read, err := r.readBody(buffer[:min(n, int64(len(buffer)))])
		n -= int64(read)
		if err != nil && n > 0 {
			return err
		}
	}
	return nil
}
