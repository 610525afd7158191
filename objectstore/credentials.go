package objectstore

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// credentialClient returns the client that exchanges a key or an identity for credentials that expire.
func credentialClient() *http.Client {
	return &http.Client{Transport: http.DefaultClient.Transport, Timeout: remote.DefaultStall}
}

// wantsInstanceCredentials reports whether the user has asked for those of the cloud machine that this runs on.
func wantsInstanceCredentials() bool {
	wanted, _ := strconv.ParseBool(os.Getenv("GAGGLE_INSTANCE_CREDENTIALS"))
	return wanted
}

// await returns what get does, unless the context ends first. The libraries cannot be interrupted while they run a
// user's program for credentials, which may wait for a login. They keep its result for the next try.
func await[T any](ctx context.Context, get func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = get()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// A credentialError is a failure to get credentials. It is tried again as a failed request is, since they are renewed
// in the middle of long runs, and the libraries' errors seldom tell an outage from a refusal.
type credentialError struct {
	service string
	cause   error
}

func (e credentialError) Error() string {
	return fmt.Sprintf("getting credentials for %s: %s", e.service, remote.Redact(e.cause.Error()))
}

// Is matches the cause itself, and not what that wraps: a missing file of credentials is no missing object.
func (e credentialError) Is(target error) bool { return target == e.cause }
