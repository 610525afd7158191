package dist

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// held counts this process's descriptors, shared segments and goroutines.
func held(t *testing.T) [3]int {
	fds, err := os.ReadDir("/proc/self/fd")
	succeed(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	succeed(t, err)
	return [3]int{len(fds), strings.Count(string(maps), "memfd:gaggle"), runtime.NumGoroutine()}
}

func TestCloseFreesEverything(t *testing.T) {
	shm.run(t, 2, sumRanks) // the runtime opens descriptors of its own on first use
	before := held(t)
	mixed.run(t, 4, func(ctx context.Context, g *Group) error {
		sub, err := g.Sub(ctx, []int{3, 2, 1, 0})
		if err != nil {
			return err
		}
		allMention(t, []error{broadcasting(sub.Rank())(ctx, sub)}, "disagree")
		return errors.Join(sub.Close(), sumRanks(ctx, g))
	})
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		after := held(t)
		if after[0] <= before[0] && after[1] <= before[1] && after[2] <= before[2] {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("descriptors, segments and goroutines went from %v to %v", before, after)
		}
	}
}
