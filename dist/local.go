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
	return runLocal(ctx, n, func(rank int) settings { s := s; s.Rank = rank; return s }, f)
}

func runLocal(ctx context.Context, n int, settingsOf func(rank int) settings, f func(context.Context, *Group) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var first error
	var once sync.Once
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() {
			g, err := settingsOf(rank).join(ctx)
			if err == nil {
				defer func() { _ = g.Close() }()
				err = f(ctx, g)
			}
			if err == nil {
				return
			}
			once.Do(func() { first = err })
			err = fmt.Errorf("rank %d failed: %w", rank, err)
			if g != nil {
				_ = g.mesh.Fail(err)
			}
			cancel(err)
		})
	}
	ranks.Wait()
	return first
}
