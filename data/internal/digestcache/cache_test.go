//go:build unix

package digestcache

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestAStampChangesWithEveryWrite(t *testing.T) {
	dir, then := t.TempDir(), time.Now().Add(-time.Hour)
	seen := map[Stamp]bool{}
	for i := range 3 { // in place, with the same size and time of modification
		OK(os.WriteFile(filepath.Join(dir, "a"), []byte{byte(i)}, 0o666))
		OK(os.Chtimes(filepath.Join(dir, "a"), then, then))
		Eventually(t, "the clock to tick", func() bool { return StampOf(dir, "a") != Stamp{} })
		seen[StampOf(dir, "a")] = true
	}
	if len(seen) != 3 {
		t.Errorf("three contents had %d stamps", len(seen))
	}

	fine, coarse := time.Unix(100, 1), time.Unix(100, 0)
	if isSettled(fine, fine.Add(9*time.Millisecond)) || isSettled(coarse, coarse.Add(time.Second)) || isSettled(fine, then.AddDate(-99, 0, 0)) {
		t.Error("a file counts as settled within a tick of its change")
	}
}

func TestACacheKeepsOnlyWhatIsUsedAndWhole(t *testing.T) {
	dir := t.TempDir()
	has := func(c *Cache, n byte) bool {
		d, ok := c.Get(Stamp{n})
		return ok && d == Digest{n, 1}
	}
	c := Open(dir, "photos")
	for n := range byte(3) {
		c.Put(Stamp{n}, Digest{n, 1})
	}
	c.Save()
	if c = Open(dir, "photos"); has(c, 0) || !has(c, 1) || has(Open(dir, "other"), 1) {
		t.Error("the cache has the zero stamp, lacks another, or serves another folder")
	}
	c.DropUnused()
	c.Save()
	if c = Open(dir, "photos"); !has(c, 1) || has(c, 2) {
		t.Error("the wrong entry was dropped")
	}

	whole := Must(os.ReadFile(c.path))
	for i := range whole {
		flipped := append([]byte{}, whole...)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{whole[:i], flipped} {
			WriteFile(c.path, damaged)
			if n := len(Open(dir, "photos").entries); n > 0 {
				t.Fatalf("damage at byte %d left %d entries", i, n)
			}
		}
	}
}

func TestEvictionRemovesTheLeastRecent(t *testing.T) {
	dir := t.TempDir()
	for age, name := range []string{"c.digests", "a.digests", "b.digests", "other"} {
		when := time.Now().Add(-time.Duration(age) * time.Hour)
		OK(os.Chtimes(WriteFile(filepath.Join(dir, name), make([]byte, 10)), when, when))
	}
	evict(dir, 2, 100)
	if left := Must(os.ReadDir(dir)); len(left) != 3 || left[1].Name() != "c.digests" {
		t.Errorf("a limit of two files left %v", left)
	}
	evict(dir, 2, 19)
	if left := Must(os.ReadDir(dir)); len(left) != 2 || left[0].Name() != "c.digests" {
		t.Errorf("a limit of 19 bytes left %v", left)
	}
}

// The fixture is never written again. Its file is named after the folder's path.
func TestAStoredCacheOpens(t *testing.T) {
	dir := t.TempDir()
	OK(os.CopyFS(dir, os.DirFS("testdata/digests")))
	if d, ok := Open(dir, "/photos").Get(Stamp{1, 2}); !ok || d != (Digest{3, 4}) {
		t.Errorf("got %x, %v", d, ok)
	}
}
