package remote

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"unicode"
)

// A StatusError is a reply that does not hold the file. With status 404 it matches [fs.ErrNotExist].
type StatusError struct {
	Code   int
	Status string // such as "404 Not Found"
	Header http.Header
	Name   string // the service's own code for the error, such as AccessDenied; may be empty
	Reason string // its explanation, without the request's secrets; may be empty
}

func (e *StatusError) Error() string {
	text := "the server answered " + e.Status
	for _, detail := range []string{e.Name, e.Reason} {
		if detail != "" {
			text += ": " + detail
		}
	}
	return text
}

// Is is for [errors.Is].
func (e *StatusError) Is(target error) bool {
	return target == fs.ErrNotExist && e.Code == http.StatusNotFound
}

// refusal returns the error for a response that is no success. It is permanent unless the status says that the server
// is busy or failing.
func refusal(response *http.Response) error {
	code := response.StatusCode
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status is enough without it
	name, reason := explanation(response.Header, body)
	clean := func(text string) string { return oneLine(withoutSecrets(text, response.Request)) }
	err := &StatusError{Code: code, Status: response.Status, Header: response.Header}
	err.Name, err.Reason = clean(name), clean(reason)

	// S3 answers 409 while another conditional write is under way, and 400 to an upload that was idle.
	transient := name == "ConditionalRequestConflict" || name == "RequestTimeout"
	failing := code >= 500 && code != http.StatusNotImplemented // which a store without conditional writes answers
	if transient || failing || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
		return err
	}
	return permanentError{err}
}

// explanation finds a service's code and reason: in XML as S3 and Azure write it, in JSON as Google does, or in the
// headers of the Hugging Face Hub.
func explanation(header http.Header, body []byte) (name, reason string) {
	var s3 struct {
		XMLName       xml.Name `xml:"Error"`
		Code, Message string
	}
	if xml.Unmarshal(body, &s3) == nil {
		return s3.Code, s3.Message
	}
	var google struct {
		Error struct{ Status, Message string }
	}
	_ = json.Unmarshal(body, &google) // any other body leaves it empty
	name = cmp.Or(google.Error.Status, header.Get("X-Error-Code"))
	return name, cmp.Or(google.Error.Message, header.Get("X-Error-Message"))
}

// oneLine makes a server's text fit for a message.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return strings.TrimSuffix(fmt.Sprintf("%.300s", strings.Join(words, " ")), ".")
}
