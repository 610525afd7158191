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
	patience   = 2 * time.Minute // with a cluster that does not answer
	retryPause = time.Second
)

// A passing error may be gone at the next try.
type passing struct{ error }

// An outage is shared by the jobs of a search, so that the user hears of it once.
type outage struct {
	cluster string
	notice  func(string)
	told    atomic.Int64 // when, in Unix nanoseconds
}

// retry calls try until its error is not a passing one. If patience runs out first, the error is fatal.
func (o *outage) retry(ctx context.Context, try func() error) error {
	var since time.Time
	for {
		began := time.Now()
		err := try()
		trouble, ok := err.(passing)
		switch {
		case !ok:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case since.IsZero() || time.Since(began) > patience: // it was waiting in a queue, so this outage is new
			since = time.Now()
		case time.Since(since) > patience:
			return fatal{fmt.Errorf("gave up on %s after %v: %w", o.cluster, patience, trouble.error)}
		}
		if last := o.told.Load(); time.Since(time.Unix(0, last)) > patience && o.told.CompareAndSwap(last, time.Now().UnixNano()) {
			o.notice(fmt.Sprintf("Trying %s again for up to %v: %v", o.cluster, patience, err))
		}
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

func shellQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
