package dist

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/gaggle-ml/gaggle/dist/store"
)

// Local runs f as each of n ranks, on goroutines of this process and over the same transports as
// [Join]. The first error breaks the group, cancels the others' contexts, and is returned once all
// have ended. Each rank's group is closed when its f returns.
func Local(ctx context.Context, n int, f func(context.Context, *Group) error) error {
	if n < 1 {
		return fmt.Errorf("dist: expected at least 1 rank, found %d", n)
	}
	s, err := Config{Size: n, Store: new(store.Memory)}.resolve(os.Getenv)
	if err != nil {
		return fmt.Errorf("dist: %w", err)
	}
	s.oneHost = true

	settingsOf := func(rank int) settings {
		own := s
		own.Rank = rank
		return own
	}
	return runLocal(ctx, n, settingsOf, f)
}

// A rankFunc is the work of one rank of a local group.
type rankFunc = func(context.Context, *Group) error

// runLocal is Local, with each rank joining by its own settings.
func runLocal(ctx context.Context, n int, settingsOf func(rank int) settings, f rankFunc) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var firstErr error
	var once sync.Once
	// fail records a rank's error before it stops the others, whose errors only follow from that one.
	// g is nil if the rank could not join.
	fail := func(rank int, g *Group, err error) {
		once.Do(func() { firstErr = err })
		err = fmt.Errorf("rank %d failed: %w", rank, err)
		if g != nil {
			_ = g.mesh.Fail(err)
		}
		cancel(err)
	}

	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() {
			g, err := settingsOf(rank).join(ctx)
			if err != nil {
				fail(rank, nil, err)
				return
			}
			defer func() { _ = g.Close() }()
			if err := f(ctx, g); err != nil {
				fail(rank, g, err)
			}
		})
	}
	ranks.Wait()
	return firstErr
}
