package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

var errChanged = errors.New("it changed on the server while it was in use")

// A permanentError is one that a retry would not mend.
type permanentError struct{ error }

// A StatusError is a reply that does not hold the file.
type StatusError struct {
	Code   int
	Status string // such as "404 Not Found"
	Header http.Header
}

func (e *StatusError) Error() string { return "the server answered " + e.Status }

// A Reader reads the file at a URL.
//
// Each request is a try. When one breaks or stalls, the Reader asks for the rest of the file in another, so its
// caller sees one unbroken stream. Every response must have the version and size of the earlier ones, or bytes of two
// different files could be joined. Once the Reader has given up, each Read returns the same error.
//
// One goroutine uses a Reader at a time. To interrupt a Read, end the context given to [Client.Open].
type Reader struct {
	ctx     context.Context
	client  Client
	url     string
	version string // an ETag or a date; empty if none is known
	size    int64  // or UnknownSize
	offset  int64  // of the next byte that Read returns
	err     error  // why the Reader gave up

	answered      bool // whether any try has had the file for an answer
	failuresInRow int  // since the last new byte
	failures      int  // in all

	waited time.Duration // in all, because the server asked for it

	// The current try.
	body      io.ReadCloser // nil between tries
	tryCtx    context.Context
	cancelTry context.CancelCauseFunc
	watchdog  *time.Timer // cancels the try; it runs only while the Reader waits for the server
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

// Head returns what a URL's own host says of it. A redirect to another host is not followed, but is the answer.
func (c Client) Head(ctx context.Context, url string) (http.Header, error) {
	r := c.newReader(ctx, url, "")
	defer r.endTry()
	for {
		response, err := r.send(http.MethodHead, stayOnHost)
		if err == nil && response.StatusCode/100 != 3 {
			err = statusError(response)
		}
		if err == nil {
			return response.Header, nil
		}
		if err := r.backOff(err); err != nil {
			return nil, err
		}
	}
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
	return &Reader{ctx: ctx, client: c.withDefaults(), url: url, version: version, size: UnknownSize}
}

// Size returns the size of the file, or UnknownSize.
func (r *Reader) Size() int64 { return r.size }

// Read implements [io.Reader]. It retries and resumes as the Client allows.
func (r *Reader) Read(p []byte) (int, error) {
	for r.err == nil {
		if r.body == nil {
			r.err = r.connect()
			continue
		}

		n, err := r.readBody(p)
		if n > 0 {
			r.offset += int64(n)
			r.failuresInRow = 0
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

// readBody reads from the current response. The watchdog stops between reads, since the caller may be slow too.
func (r *Reader) readBody(p []byte) (int, error) {
	r.watchdog.Reset(r.client.Stall)
	defer r.watchdog.Stop()
	return r.body.Read(p)
}

// connect tries until it has a body that begins at r.offset, or must give up.
func (r *Reader) connect() error {
	for {
		err := r.try(http.MethodGet)
		if err == nil {
			return nil
		}
		if err := r.backOff(err); err != nil {
			return err
		}
	}
}

// backOff ends a try that failed with err, and waits until the next may begin. It returns an error if there is to
// be none.
func (r *Reader) backOff(err error) error {
	if cause := context.Cause(r.tryCtx); cause != nil {
		err = cause // a stall or an interrupt, which err reports only as a cancellation
	}
	r.endTry()
	r.failuresInRow++
	r.failures++

	if permanent, ok := err.(permanentError); ok {
		return permanent.error
	}
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case r.client.Tries == 1:
		return err
	case r.failuresInRow == r.client.Tries || r.failures > maxFailures:
		return fmt.Errorf("gave up at byte %d after %d tries: %w", r.offset, r.failures, err)
	}

	pause, err := r.pauseAfter(err)
	if err != nil {
		return err
	}
	select {
	case <-time.After(pause):
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// try makes one request, and leaves r.body at r.offset. Whether it fails or not, endTry must follow.
func (r *Reader) try(method string) error {
	response, err := r.send(method, followWithoutToken)
	if err != nil {
		return err
	}
	start, err := r.checkResponse(response)
	if err != nil {
		return err
	}
	return r.skip(r.offset - start) // a server that ignores ranges starts again from the beginning
}

// send begins a try, and sets r.body to that of its response.
func (r *Reader) send(method string, redirect redirectPolicy) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.ctx)
	r.tryCtx, r.cancelTry = ctx, cancel
	stall := r.client.Stall
	r.watchdog = time.AfterFunc(stall, func() { cancel(fmt.Errorf("the server sent nothing for %v", stall)) })
	defer r.watchdog.Stop()

	request, err := r.newRequest(ctx, method)
	if err != nil {
		return nil, err
	}
	client := *http.DefaultClient // whose transport a program may have replaced
	client.CheckRedirect = redirect
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err // the URL may hold secrets
	}
	if err != nil {
		return nil, err
	}
	r.body = response.Body
	return response, nil
}

// endTry releases what the current try holds. It may be called again.
func (r *Reader) endTry() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
	r.watchdog.Stop()
	r.cancelTry(nil)
}

// newRequest returns a request for the file from r.offset on. Every request that this package sends is made here.
func (r *Reader) newRequest(ctx context.Context, method string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.url, nil)
	if err != nil {
		return nil, permanentError{errors.New("not a valid URL")}
	}

	// Sizes, checksums and ranges are those of the stored file. Without this header, net/http would decompress
	// a .gz file that its server labels as encoded.
	request.Header.Set("Accept-Encoding", "identity")
	if r.client.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.client.Token)
	}
	if r.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
		weak := strings.HasPrefix(r.version, "W/") // HTTP does not allow a weak ETag in If-Range
		if r.version != "" && !weak {
			request.Header.Set("If-Range", r.version)
		}
	}
	return request, nil
}

// checkResponse checks that a response holds the same file as the earlier ones, and records its version and size.
// It returns the offset in the file at which the body begins, which is at most r.offset.
func (r *Reader) checkResponse(response *http.Response) (start int64, err error) {
	if err := statusError(response); err != nil {
		return 0, err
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

// statusError returns the error for a response that does not hold the file. It is permanent unless the status says
// that the server is busy or failing.
func statusError(response *http.Response) error {
	code := response.StatusCode
	if code == http.StatusOK || code == http.StatusPartialContent {
		return nil
	}
	err := &StatusError{Code: code, Status: response.Status, Header: response.Header}
	if code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
		return err
	}
	return permanentError{err}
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
