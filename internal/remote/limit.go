package remote

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// untilReset finds the seconds in a RateLimit header, such as `"resolvers";r=0;t=42`.
var untilReset = regexp.MustCompile(`;\s*t=(\d+)`)

// askedWait returns how long a server that limits the rate of requests has asked for, or 0.
func askedWait(err error) time.Duration {
	status, answered := errors.AsType[*StatusError](err)
	if !answered || status.Code != http.StatusTooManyRequests {
		return 0
	}
	after := status.Header.Get("Retry-After")
	if reset := untilReset.FindStringSubmatch(status.Header.Get("RateLimit")); reset != nil {
		after = reset[1]
	}
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(after); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

// pauseAfter returns how long to wait after a try that failed with err, or an error if that would be too long.
func (r *Reader) pauseAfter(err error) (time.Duration, error) {
	usual := r.client.Pause << (r.failuresInRow - 1)
	asked := askedWait(err)
	if r.client.Patience == 0 || asked <= usual {
		return usual, nil
	}
	if asked > r.client.Patience-r.waited {
		return 0, fmt.Errorf("%w: try again in %v", err, asked.Round(time.Second))
	}
	r.waited += asked
	if r.client.Waiting != nil {
		r.client.Waiting(asked)
	}
	return asked, nil
}
