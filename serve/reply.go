package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
)

// A statusError is an error with the HTTP status to answer it with. Any other error is answered with 500.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// statusf is like [fmt.Errorf], for an error with an HTTP status.
func statusf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

// statusOf returns the HTTP status for an error, or 200 for nil.
func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return http.StatusInternalServerError
}

// badRequest gives status 400 to an error that has no status yet. It returns nil for nil.
func badRequest(err error) error {
	if statusOf(err) == http.StatusInternalServerError {
		return statusError{http.StatusBadRequest, err}
	}
	return err
}

var errPanic = errors.New("an internal error")

// catchPanic, when it is deferred, turns a panic into an errPanic, and logs its stack. A fault in one model then
// neither ends the server nor leaves the other requests of its batch waiting.
func catchPanic(err *error, logger *log.Logger) {
	if p := recover(); p != nil {
		logger.Printf("panic: %v\n%s", p, debug.Stack())
		cause, _, _ := strings.Cut(fmt.Sprint(p), "\n") // another thread's stack may follow, which is not for clients
		*err = fmt.Errorf("%w: %s", errPanic, cause)
	}
}

// These values of Content-Type are shared by all replies, since Header.Set would allocate a slice for each.
var (
	jsonType   = []string{"application/json"}
	binaryType = []string{"application/octet-stream"}
)

// writeBody writes a whole reply, with its length.
func writeBody(w http.ResponseWriter, status int, body []byte) {
	if len(body) > 1024 { // net/http sets the length of a short body itself
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has left
}

// writeJSON writes a reply of JSON. If body cannot be encoded, it writes that error instead, with status 500.
func writeJSON(w http.ResponseWriter, status int, body any) {
	text, err := json.Marshal(body)
	if err != nil {
		status = http.StatusInternalServerError
		text = []byte(`{"error":` + jsonString(err.Error()) + `}`)
	}
	w.Header()["Content-Type"] = jsonType
	w.Header().Set("X-Content-Type-Options", "nosniff")
	writeBody(w, status, append(text, '\n'))
}

// writeOK writes a reply of JSON with status 200.
func writeOK(w http.ResponseWriter, body any) { writeJSON(w, http.StatusOK, body) }

// writeError writes {"error": "…"} with the error's status.
func writeError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

// jsonString returns text as a JSON string, with its quotes.
func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // any string can be encoded
	return string(quoted)
}
