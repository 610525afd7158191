package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

// A statusError is an error with the HTTP status that it gets. Any other gets 500.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

func statusf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	} else if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return http.StatusInternalServerError
}

// badRequest blames the client for an error that has no status yet.
func badRequest(err error) error {
	if statusOf(err) == http.StatusInternalServerError {
		return statusError{http.StatusBadRequest, err}
	}
	return err
}

var jsonType = []string{"application/json"}

func send(w http.ResponseWriter, status int, body []byte) {
	if len(body) > 1024 { // net/http counts a short one itself
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has left
}

func sendJSON(w http.ResponseWriter, status int, body any) {
	text, err := json.Marshal(body)
	if err != nil {
		status, text = http.StatusInternalServerError, append(appendString([]byte(`{"error":`), err.Error()), '}')
	}
	w.Header()["Content-Type"] = jsonType
	w.Header().Set("X-Content-Type-Options", "nosniff")
	send(w, status, append(text, '\n'))
}

func reply(w http.ResponseWriter, body any) { sendJSON(w, http.StatusOK, body) }

func fail(w http.ResponseWriter, err error) {
	if statusOf(err) == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	sendJSON(w, statusOf(err), map[string]string{"error": err.Error()})
}

func appendString(b []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // no string fails
	return append(b, quoted...)
}
