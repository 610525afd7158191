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

	"golang.org/x/net/http/httpguts"
)

// A rayAPI is a client of Ray's Jobs API.
type rayAPI struct {
	retrier
	address string      // of Ray's dashboard, with no final slash
	header  http.Header // of every request; its values are secret
}

func newRayAPI(ray Ray, notice func(string)) (*rayAPI, error) {
	variable := "RAY_API_SERVER_ADDRESS"
	if os.Getenv(variable) == "" {
		variable = "RAY_ADDRESS"
	}
	address := cmp.Or(ray.Address, os.Getenv(variable))
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, fmt.Errorf("expected %s to be that of Ray's dashboard, such as http://head:8265, found %q",
			variable, address)
	}
	header, err := ray.header()
	if err != nil {
		return nil, err
	}
	return &rayAPI{
		retrier: retrier{cluster: "Ray", notice: notice},
		address: strings.TrimRight(address, "/"),
		header:  header,
	}, nil
}

// header returns the headers in RAY_JOB_HEADERS, and the token unless they have an Authorization of their own.
// It checks them, since package http refuses a bad one only as it sends it, which would pass for an outage.
func (ray Ray) header() (http.Header, error) {
	var given map[string]string
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("RAY_JOB_HEADERS"), "{}")), &given); err != nil {
		// That error could quote a secret.
		return nil, errors.New(`expected RAY_JOB_HEADERS to be a JSON object of strings, such as {"KEY": "VALUE"}`)
	}
	header := http.Header{}
	for name, value := range given {
		if !httpguts.ValidHeaderFieldName(name) { // it may be a whole line, with its secret
			return nil, errors.New("a name in RAY_JOB_HEADERS is empty, or has a character such as a space or a colon")
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the value of %s in RAY_JOB_HEADERS has a line break or a control character", name)
		}
		header.Set(name, value)
	}
	if header.Get("Authorization") != "" {
		return header, nil
	}
	token, err := ray.findToken()
	if err != nil {
		return nil, err
	}
	token = strings.TrimSpace(token)
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, errors.New("expected Ray's token to be one line, with no control character")
	}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header, nil
}

// quote returns the end of a reply for a message, without any header's value that a proxy has repeated in it.
func (a *rayAPI) quote(reply []byte) string {
	const shortestSecret = 6
	var secrets []string
	for name := range a.header {
		if secret := strings.TrimPrefix(a.header.Get(name), "Bearer "); len(secret) >= shortestSecret {
			secrets = append(secrets, secret, "xxxxx")
		}
	}
	return messageTail(strings.NewReplacer(secrets...).Replace(string(reply)))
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
	request.Header = a.header.Clone()
	request.Host = cmp.Or(a.header.Get("Host"), request.Host)
	if !isBytes {
		request.Header.Set("Content-Type", "application/json")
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
		err := fmt.Errorf("%s %s: %s: %s", method, shownURL, response.Status, a.quote(reply))
		return classifyStatus(response.StatusCode, err)
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(reply, out); err != nil {
		return transientError{fmt.Errorf("expected JSON from %s, found %q", shownURL, a.quote(reply))}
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
