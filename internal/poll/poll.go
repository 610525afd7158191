// Package poll waits for a condition that nothing signals, such as the existence of a file, by checking repeatedly.
package poll

import (
	"context"
	"time"
)

// The pause between tries doubles from the first to the longest.
const (
	firstPause   = time.Millisecond
	longestPause = 200 * time.Millisecond
)

// Until calls try until it is done or fails, or ctx ends. It calls it at least once.
func Until(ctx context.Context, try func() (done bool, err error)) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
