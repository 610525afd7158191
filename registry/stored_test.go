package registry_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// The command wrote testdata/held in three nights, with a rollback after the second and a pin before the third.
// It is never written again. Each file in its trials' folders was replaced with an empty one.
func TestStoredHoldsAndVerdictsOpen(t *testing.T) {
	r, ctx := registry.Registry{Dir: t.TempDir()}, t.Context()
	OK(os.CopyFS(r.Dir, os.DirFS("testdata/held")))
	if h := Must(r.Holds("m")); !h.Pinned || !slices.Equal(h.RolledBack, []int{2}) {
		t.Errorf("the holds are %+v", h)
	}
	v := Must(r.Verdict("m", 3))
	if !slices.Equal(v.Reasons, []string{"m is pinned to version 1"}) || v.Figures.(map[string]any)["classes"] == nil {
		t.Errorf("the verdict is %+v", v)
	}

	second := Must(models.Load(r.Path("m", 2)))
	Must(r.Unpin(ctx, "m"))
	Must(r.Prune(ctx, "m", 0))
	o := Must(r.Publish(ctx, "m", second, registry.Rule{Force: true, Once: true}))
	if o.Version != 2 || !strings.Contains(strings.Join(o.Reasons(), ""), "rolled back") {
		t.Errorf("publishing version 2 again gave %+v", o)
	}
	count := func(pattern string) int {
		return len(Must(filepath.Glob(filepath.Join(r.Dir, ".searches/*", pattern))))
	}
	if count("journal.jsonl") != 3 || count("trial-*") != 0 {
		t.Errorf("prune left %d journals and %d trials", count("journal.jsonl"), count("trial-*"))
	}
}
