package remote

// This file decides whether, and when, a request that failed is tried again.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

const (
	maxBreaks      = 64               // of one file's transfer, even if each try brings new bytes
	longestPause   = 32               // as a multiple of the first, so a server that is back is soon found
	noticeInterval = 30 * time.Second // between the lines about one server's outage
)

// ErrOutage is matched by the error of a Client that has given up on a server which refused nothing.
var ErrOutage = errors.New("the server is out of reach")

type outageError struct{ error }

func (e outageError) Unwrap() []error { return []error{e.error, ErrOutage} }

// A permanentError is one that a retry would not mend.
type permanentError struct{ error }

// Permanent marks an error of [Service.Send] as one that a retry would not mend.
func Permanent(err error) error { return permanentError{err} }

// A server is what this process has learned of an origin or a bucket.
type server struct {
	mu       sync.Mutex
	answered bool      // it has served a request, so its address is right
	noticed  time.Time // when its outage was last mentioned
}

var servers sync.Map // of *server, by origin

func serverAt(url string) *server {
	s, _ := servers.LoadOrStore(Origin(url), new(server))
	return s.(*server)
}

func (s *server) noteAnswer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answered = true
}

func (s *server) hasAnswered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answered
}

// dueNotice reports whether it is time to mention an outage again. Many requests wait out the same one.
func (s *server) dueNotice() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.noticed) < noticeInterval {
		return false
	}
	s.noticed = time.Now()
	return true
}

// retries are the failures of one call.
type retries struct {
	patience time.Duration // how long the failures in a row may last

	inRow  int       // failures since the last new byte
	since  time.Time // the first of those
	breaks int       // failures in all that came after the server had begun to send the file
	stuck  int       // those among them since the last new byte
	total  int
}

func (r *retries) noteProgress() { r.inRow, r.stuck = 0, 0 }

// backOff ends a try that failed with err, and waits until the next may begin. It returns an error if there is to
// be none.
func (c *call) backOff(err error) error {
	if cause := context.Cause(c.tryCtx); cause != nil && !errors.Is(err, cause) {
		err = cause // a stall or an interrupt, which err reports only as a cancellation
	}
	c.endTry()
	if permanent, ok := err.(permanentError); ok {
		return permanent.error
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}

	pause, err := c.pauseAfter(err)
	if err != nil {
		return outageError{err}
	}
	select {
	case <-time.After(pause):
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// pauseAfter counts a failure, and returns how long to wait, or why not to.
func (c *call) pauseAfter(err error) (time.Duration, error) {
	if c.inRow == 0 {
		c.since = time.Now()
	}
	c.inRow++
	c.total++
	if c.accepted {
		c.breaks++
		c.stuck++
	}
	if c.client.Tries == 1 {
		return 0, err
	}

	asked, asks := askedWait(err)
	patient := asks || c.server.hasAnswered()
	brokenFile := c.stuck == c.client.Tries || c.breaks > maxBreaks // the server is there, and cannot send it
	if brokenFile || !patient && c.inRow >= c.client.Tries {
		return 0, fmt.Errorf("gave up at byte %d after %d tries: %w", c.offset, c.total, err)
	}

	usual := c.client.Pause * time.Duration(min(1<<min(c.inRow-1, 30), longestPause))
	waited := time.Since(c.since)
	switch {
	case asked > usual && asked > c.patience-waited:
		return 0, fmt.Errorf("%w: try again in %v", err, asked.Round(time.Second))
	case waited >= c.patience && c.inRow >= c.client.Tries:
		return 0, fmt.Errorf("gave up at byte %d after %d tries in %v: %w",
			c.offset, c.total, waited.Round(time.Second), err)
	}

	longWait := asked > usual || c.inRow >= c.client.Tries
	if longWait && c.server.dueNotice() {
		left := (c.patience - waited).Round(time.Second)
		poll.Noticef(c.ctx, "Waiting for %s, for up to %v: %v.", Origin(c.url), left, err)
	}
	return max(usual, asked), nil
}

// patience returns how long to wait out an outage.
func (c Client) patience() (time.Duration, error) {
	if c.Patience != 0 {
		return c.Patience, nil
	}
	text := os.Getenv("GAGGLE_PATIENCE")
	if text == "" {
		return DefaultPatience, nil
	}
	patience, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("GAGGLE_PATIENCE must be a duration such as 30m, found %.40q", text)
	}
	return patience, nil
}

// untilReset finds the seconds in a RateLimit header, such as `"resolvers";r=0;t=42`.
var untilReset = regexp.MustCompile(`;\s*t=(\d+)`)

// askedWait reports whether a busy server has asked to be tried later, and how much later if it says.
func askedWait(err error) (wait time.Duration, asks bool) {
	status, answered := errors.AsType[*StatusError](err)
	if !answered {
		return 0, false
	}
	limited := status.Code == http.StatusTooManyRequests || status.Name == "SlowDown"
	after := status.Header.Get("Retry-After")
	if reset := untilReset.FindStringSubmatch(status.Header.Get("RateLimit")); limited && reset != nil {
		after = reset[1]
	}
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if date, err := http.ParseTime(after); err == nil {
		return max(time.Until(date), 0), true
	}
	return 0, limited
}
