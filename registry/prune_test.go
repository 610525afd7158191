package registry_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/registry"
)

var force = registry.Rule{Force: true}

func TestPrune(t *testing.T) {
	r, ctx := registry.Registry{Dir: t.TempDir()}, t.Context()
	if _, err := r.Prune(ctx, "m", 0); !errors.Is(err, registry.ErrNoLive) || len(Must(os.ReadDir(r.Dir))) != 0 {
		t.Errorf("with no model, got %v, and it left %v", err, Must(os.ReadDir(r.Dir)))
	}
	for range 7 {
		Must(r.Publish(ctx, "m", scoring(1), force))
	}
	OK(r.Promote(ctx, "m", 4))
	OK(r.Promote(ctx, "m", 2))
	prune := func(keep int, removed, left []int) {
		t.Helper()
		if got := Must(r.Prune(ctx, "m", keep)); !slices.Equal(got, removed) || !slices.Equal(Must(r.Versions("m")), left) {
			t.Fatalf("keeping %d removed %v and left %v, want %v and %v", keep, got, Must(r.Versions("m")), removed, left)
		}
	}
	prune(9, nil, []int{1, 2, 3, 4, 5, 6, 7})
	prune(2, []int{1, 3, 5}, []int{2, 4, 6, 7})
	prune(0, []int{6, 7}, []int{2, 4})
	for _, want := range []int{4, 2} {
		if got := Must(r.Rollback(ctx, "m")); got != want {
			t.Errorf("rolled back to %d, want %d", got, want)
		}
	}
	WantError(t, Err(r.Rollback(ctx, "m")), "before version 2")
	prune(0, []int{4}, []int{2})
	if o := Must(r.Publish(ctx, "m", scoring(1), force)); o.Version != 8 {
		t.Errorf("the next version is %d, want 8", o.Version)
	}
}

func TestPruningAmongPublishers(t *testing.T) {
	r, ctx := registry.Registry{Dir: t.TempDir()}, t.Context()
	Must(r.Publish(ctx, "m", scoring(0), force))
	var all sync.WaitGroup
	numbers := make([]int, 8)
	for i := range numbers {
		all.Go(func() {
			o := Must(r.Publish(ctx, "m", scoring(float64(i)), byAccuracy))
			if numbers[i] = o.Version; o.NotCompared != nil {
				t.Errorf("version %d: %v", o.Version, o.NotCompared)
			}
			Must(r.Prune(ctx, "m", 0))
		})
	}
	all.Wait()
	slices.Sort(numbers)
	best, left := Must(registry.Load(filepath.Join(r.Dir, "m"))).Metrics["accuracy"], Must(r.Versions("m"))
	if !slices.Equal(numbers, []int{2, 3, 4, 5, 6, 7, 8, 9}) || best != 7 || len(left) != 2 {
		t.Errorf("of versions %v, %v are left, and the live one scores %v", numbers, left, best)
	}
	Must(r.Rollback(ctx, "m"))
}
