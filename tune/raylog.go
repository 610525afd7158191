package tune

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// A rayLog copies a job's log as it grows. Ray serves only the whole of it.
type rayLog struct {
	api    *rayAPI
	id     string // of the job
	to     io.Writer
	echo   string // Ray's copy of the command, which is left out, since a value in it could pass for a report
	copied int    // bytes so far
}

// universalNewlines changes text as Python does when it reads a log.
var universalNewlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// rayPreface matches the line with which Ray begins a log. A loose pattern could find a number in it.
var rayPreface = regexp.MustCompile(`^.* -- Runtime env is setting up\.\n`)

// copyNew copies what has been added to the log since the last call.
func (l *rayLog) copyNew(ctx context.Context) error {
	var reply struct{ Logs string }
	if err := l.api.call(ctx, "GET", "/api/jobs/"+l.id+"/logs", nil, &reply); err != nil {
		if isNotFound(err) || strings.Contains(err.Error(), "UnicodeDecodeError") {
			// Other trials may not meet this, so the error is not wrapped, which would make it fatal.
			return fmt.Errorf("the Ray cluster cannot read the log of %s: %v", l.id, err)
		}
		return err
	}
	text := strings.Replace(reply.Logs, universalNewlines.Replace(l.echo), "", 1)
	text = text[len(rayPreface.FindString(text)):]
	if len(text) > l.copied {
		_, _ = io.WriteString(l.to, text[l.copied:]) // a job's writers do not fail
		l.copied = len(text)
	}
	return nil
}
