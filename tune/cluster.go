package tune

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// clusterParallel is how many trials run at once on a cluster of unknown size.
const clusterParallel = 8

// These are variables so that tests can shorten them.
var (
	// outageLimit is how long to keep trying a cluster that does not answer.
	outageLimit = 2 * time.Minute
	// retryPause is the time between tries. The intervals for polling a cluster derive from it.
	retryPause = time.Second
)

// A transientError is one that may be gone at the next try. It is recognised only if it is not wrapped.
type transientError struct{ error }

// A retrier repeats requests while a cluster is out. The jobs of a search share one, so that the user hears of an
// outage once, and not once for each job.
type retrier struct {
	cluster    string // its name, for messages
	notice     func(string)
	lastNotice atomic.Int64 // when, in Unix nanoseconds
}

// retry calls try until it returns anything but a transientError. After the outageLimit, it returns a fatalError.
func (r *retrier) retry(ctx context.Context, try func() error) error {
	var outageBegan time.Time
	for {
		tryBegan := time.Now()
		err := try()
		transient, ok := err.(transientError)
		switch {
		case !ok:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case outageBegan.IsZero() || time.Since(tryBegan) > outageLimit:
			// A try that lasted so long was waiting in the cluster's queue, so this outage is a new one.
			outageBegan = time.Now()
		case time.Since(outageBegan) > outageLimit:
			return fatalError{fmt.Errorf("gave up on %s after %v: %w", r.cluster, outageLimit, transient.error)}
		}
		if noticeDue(&r.lastNotice) {
			r.notice(fmt.Sprintf("Trying %s again for up to %v: %v", r.cluster, outageLimit, err))
		}
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// noticeDue reports whether the outageLimit has passed since last, in Unix nanoseconds, and if so sets that to now.
// Of several jobs that ask at once, only one is told so.
func noticeDue(last *atomic.Int64) bool {
	then := last.Load()
	return time.Since(time.Unix(0, then)) > outageLimit && last.CompareAndSwap(then, time.Now().UnixNano())
}

// shellQuote returns text that a POSIX shell reads as exactly these words.
func shellQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// sleep waits for d, or returns the error of ctx if that ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
