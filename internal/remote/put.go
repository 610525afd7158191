package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/gaggle-ml/gaggle/internal/file/sha"
)

// MaxPut is the most that S3 takes in one request. A larger upload would go in parts, which drops its condition.
const MaxPut = 5 << 30

// ErrConflict means that an object was not as a Put expected. A try whose reply was lost can cause it too, so the
// caller should read the object to learn who wrote it.
var ErrConflict = errors.New("another writer has changed it")

// Put writes an object to S3, whole or not at all. It replaces only an object whose ETag is the one given, and if that
// is empty it only creates. The server checks the content against its SHA-256.
func (c Client) Put(ctx context.Context, address string, content *io.SectionReader, etag string) error {
	if scheme(address) != "s3" {
		return errors.New("only s3:// can be written to")
	}
	if content.Size() > MaxPut {
		return fmt.Errorf("it is larger than the limit of %d GiB", MaxPut>>30)
	}
	sum, err := sha.Of(io.NewSectionReader(content, 0, content.Size()))
	if err != nil {
		return err
	}

	call := c.newCall(ctx, address)
	defer call.endTry()
	err = call.repeat(func() error {
		request, err := call.newRequest(http.MethodPut)
		if err != nil {
			return err
		}
		request.Header.Set("X-Amz-Content-Sha256", sum)
		if etag == "" {
			request.Header.Set("If-None-Match", "*")
		} else {
			request.Header.Set("If-Match", etag)
		}
		call.attach(request, content)
		_, err = call.send(request, stayOnHost)
		return err
	})

	status, refused := errors.AsType[*StatusError](err)
	if refused && (status.Code == http.StatusPreconditionFailed || etag != "" && status.Name == "NoSuchKey") {
		return ErrConflict
	}
	return err
}

// attach makes content the body of a try's request. The watchdog starts again whenever some of it is taken.
func (c *call) attach(request *http.Request, content *io.SectionReader) {
	watchdog, stall := c.watchdog, c.client.Stall // the transport may still read once the next try has begun
	request.ContentLength = content.Size()
	request.GetBody = func() (io.ReadCloser, error) {
		if content.Size() == 0 {
			return http.NoBody, nil
		}
		body := io.NewSectionReader(content, 0, content.Size())
		return io.NopCloser(readerFunc(func(p []byte) (int, error) {
			watchdog.Reset(stall)
			return body.Read(p)
		})), nil
	}
	request.Body, _ = request.GetBody()
}
