// Package poll waits for what gives no notice.
package poll

import (
	"context"
	"time"
)

// Until calls try, ever less often, until it is done or fails, or ctx ends.
func Until(ctx context.Context, try func() (done bool, err error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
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
