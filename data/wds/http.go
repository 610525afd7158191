package wds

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

const (
	maxTries   = 4  // in a row that bring no new byte
	maxResumes = 64 // in all, for one file
)

// Tests shorten these.
var (
	stallLimit = 30 * time.Second
	firstPause = 250 * time.Millisecond
)

var errChanged = errors.New("it changed on the server while it was in use")

// A final error is one that another try would not mend.
type final struct{ error }

// A transfer reads a URL, and carries on from the byte reached when a connection breaks or stalls.
type transfer struct {
	ctx     context.Context
	address string
	version string // an ETag or a date
	size    int64  // or unknown
	offset  int64

	body     io.ReadCloser // nil between tries
	try      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer

	failures, resumes int
}

func openURL(ctx context.Context, address, version string) (source, error) {
	t := &transfer{ctx: ctx, address: address, version: version, size: unknown}
	if err := t.connect(http.MethodGet); err != nil {
		return source{}, err
	}
	return source{t, t.size}, nil
}

// statURL returns a file's version and size, as far as its server tells them.
func statURL(ctx context.Context, address string) (version string, size int64, err error) {
	t := &transfer{ctx: ctx, address: address, size: unknown}
	if err = t.request(http.MethodHead); err != nil { // a signed URL is good for GET alone
		_ = t.Close()
		err = t.connect(http.MethodGet)
	}
	_ = t.Close()
	return t.version, max(t.size, 0), err
}

func (t *transfer) Read(p []byte) (int, error) {
	for {
		if t.body == nil {
			if err := t.connect(http.MethodGet); err != nil {
				return 0, err
			}
		}
		n, err := t.readBody(p)
		if t.offset += int64(n); n > 0 {
			t.failures = 0
			return n, nil // an error will come again
		} else if err == nil || err == io.EOF && t.offset >= t.size {
			return 0, err
		} else if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
		if err := t.pause(err); err != nil {
			return 0, err
		}
	}
}

// readBody runs the watchdog only while it waits for the server, since the reader may be slow too.
func (t *transfer) readBody(p []byte) (int, error) {
	t.watchdog.Reset(stallLimit)
	defer t.watchdog.Stop()
	return t.body.Read(p)
}

func (t *transfer) Close() error {
	if t.body != nil {
		_ = t.body.Close()
	}
	t.body = nil
	t.watchdog.Stop()
	t.cancel(nil)
	return nil
}

func (t *transfer) connect(method string) error {
	for {
		err := t.request(method)
		if err == nil {
			return nil
		}
		if err := t.pause(err); err != nil {
			return err
		}
	}
}

// pause ends a try that failed, and waits for the next. It returns an error if there is to be none.
func (t *transfer) pause(err error) error {
	err = cmp.Or(context.Cause(t.try), err)
	_ = t.Close()
	t.failures, t.resumes = t.failures+1, t.resumes+1
	if f, ok := err.(final); ok {
		return f.error
	} else if t.ctx.Err() == nil && (t.failures == maxTries || t.resumes > maxResumes) {
		return fmt.Errorf("gave up at byte %d after %d tries: %w", t.offset, t.resumes, err)
	}
	select {
	case <-time.After(firstPause << (t.failures - 1)):
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

// request makes one try at a body that begins at the offset.
func (t *transfer) request(method string) error {
	try, cancel := context.WithCancelCause(t.ctx)
	limit := stallLimit
	t.try, t.cancel = try, cancel
	t.watchdog = time.AfterFunc(limit, func() { cancel(fmt.Errorf("the server sent nothing for %v", limit)) })
	defer t.watchdog.Stop()
	request, err := http.NewRequestWithContext(try, method, t.address, nil)
	if err != nil {
		return final{errors.New("not a valid URL")}
	}
	request.Header.Set("Accept-Encoding", "identity") // sizes, checksums and ranges are those of the stored file
	if t.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.offset))
		if t.version != "" && !strings.HasPrefix(t.version, "W/") {
			request.Header.Set("If-Range", t.version)
		}
	}
	response, err := http.DefaultClient.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	t.body = response.Body
	return t.accept(response)
}

// accept checks that a response is of the same file as the earlier ones, and moves to the offset in it.
func (t *transfer) accept(response *http.Response) error {
	start, size := int64(0), response.ContentLength
	switch code := response.StatusCode; {
	case code == http.StatusPartialContent:
		var last int64
		size = unknown
		if n, _ := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &last, &size); n < 2 || start < 0 || start > t.offset {
			return final{fmt.Errorf("asked for the bytes from %d, and got the range %.40q", t.offset, response.Header.Get("Content-Range"))}
		}
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return fmt.Errorf("the server answered %s", response.Status)
	case code != http.StatusOK:
		return final{fmt.Errorf("the server answered %s", response.Status)}
	}
	version := cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified"))
	if t.version != "" && version != "" && version != t.version || t.size != unknown && size != unknown && size != t.size {
		return final{errChanged}
	}
	if start == 0 && t.offset > 0 && (version != t.version || size != t.size) { // such as an error page
		return final{errChanged}
	}
	t.version, t.size = cmp.Or(t.version, version), max(t.size, size)
	for skipped := []byte(nil); start < t.offset; { // the server knows nothing of ranges
		if skipped == nil {
			skipped = make([]byte, 64<<10)
		}
		n, err := t.readBody(skipped[:min(int64(len(skipped)), t.offset-start)])
		if start += int64(n); err != nil && start < t.offset {
			return err
		}
	}
	return nil
}
