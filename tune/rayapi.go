package tune

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A rayAPI is a client of Ray's Jobs API.
type rayAPI struct {
	retrier
	address string // of Ray's dashboard, with no final slash
	token   string // or "" if there is none
}

func newRayAPI(ray Ray, notice func(string)) (*rayAPI, error) {
	address := cmp.Or(ray.Address, os.Getenv("RAY_ADDRESS"))
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, fmt.Errorf("expected RAY_ADDRESS to be that of Ray's dashboard, such as http://head:8265, found %q",
			address)
	}
	token, err := ray.findToken()
	if err != nil {
		return nil, err
	}
	return &rayAPI{
		retrier: retrier{cluster: "Ray", notice: notice},
		address: strings.TrimRight(address, "/"),
		token:   strings.TrimSpace(token),
	}, nil
}

// findToken returns the Token, or else the one that Ray's own client would use, or else "".
func (ray Ray) findToken() (string, error) {
	if token := cmp.Or(ray.Token, os.Getenv("RAY_AUTH_TOKEN")); token != "" {
		return token, nil
	}
	path := os.Getenv("RAY_AUTH_TOKEN_PATH")
	if path == "" && strings.EqualFold(os.Getenv("RAY_AUTH_MODE"), "token") {
		if home, err := os.UserHomeDir(); err == nil {
			path = filepath.Join(home, ".ray", "auth_token")
		}
	}
	if path == "" {
		return "", nil
	}
	token, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("reading Ray's token: %w", err)
	}
	return string(token), nil
}

// A notFoundError is Ray's reply about a job or a package that it does not have.
// It comes within a fatalError, so that it ends the search unless the caller expects it.
type notFoundError struct{ error }

func isNotFound(err error) bool {
	fatal, _ := errors.AsType[fatalError](err)
	_, ok := errors.AsType[notFoundError](fatal.error)
	return ok
}

// call is like callOnce, but retries through an outage.
func (a *rayAPI) call(ctx context.Context, method, path string, in, out any) error {
	return a.retry(ctx, func() error { return a.callOnce(ctx, method, path, in, out) })
}

// slowLink is the lowest speed, in bytes a second, at which a request is given time to arrive.
const slowLink = 128 << 10

// callOnce sends in, as JSON unless it is bytes, and decodes the reply into out. Either may be nil.
// Its error is a transientError or a fatalError.
func (a *rayAPI) callOnce(ctx context.Context, method, path string, in, out any) error {
	body, isBytes := in.([]byte)
	if !isBytes && in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return fatalError{err}
		}
		body = encoded
	}

	sendTime := time.Duration(len(body)/slowLink) * time.Second
	ctx, cancel := context.WithTimeout(ctx, outageLimit/4+sendTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.address+path, bytes.NewReader(body))
	if err != nil {
		return fatalError{err}
	}
	if !isBytes {
		request.Header.Set("Content-Type", "application/json")
	}
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return transientError{err}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return transientError{err}
	}

	shownURL := request.URL.Redacted()
	if response.StatusCode != http.StatusOK {
		err := fmt.Errorf("%s %s: %s: %s", method, shownURL, response.Status, messageTail(string(reply)))
		return classifyStatus(response.StatusCode, err)
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(reply, out); err != nil {
		return transientError{fmt.Errorf("expected JSON from %s, found %q", shownURL, messageTail(string(reply)))}
	}
	return nil
}

// classifyStatus makes the error of a reply transient or fatal, by its HTTP status code.
func classifyStatus(code int, err error) error {
	switch {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return transientError{err}
	case code == http.StatusNotFound:
		return fatalError{notFoundError{err}}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fatalError{fmt.Errorf("%w; set RAY_AUTH_TOKEN to the cluster's token", err)}
	}
	return fatalError{err}
}

// messageTail returns the end of a message, on one line. That is where a Python traceback says what went wrong.
func messageTail(message string) string {
	message = strings.Join(strings.Fields(message), " ")
	message = message[max(len(message)-tailWidth, 0):]
	return strings.ToValidUTF8(message, "")
}
