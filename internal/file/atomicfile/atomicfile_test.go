package atomicfile_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestAFailedWriteLeavesNoTrace(t *testing.T) {
	dir, full := t.TempDir(), errors.New("disk full")
	path := filepath.Join(dir, "file")
	OK(atomicfile.WriteBytes(path, []byte("old")))
	WantError(t, atomicfile.Write(path, func(w io.Writer) error { Must(w.Write(make([]byte, 1<<20))); return full }), "disk full")
	WantError(t, atomicfile.WriteDir(filepath.Join(dir, "folder"), func(dir string) error {
		OK(atomicfile.WriteBytes(filepath.Join(dir, "part"), nil))
		return full
	}), "disk full")
	if got, entries := string(Must(os.ReadFile(path))), Must(os.ReadDir(dir)); got != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %v", got, entries)
	}
	WantError(t, atomicfile.WriteBytes(filepath.Join(dir, "absent", "name"), nil), "name")
}

func TestLock(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	unlock := Must(atomicfile.TryLock(dir))
	litter := WriteFile(filepath.Join(dir, ".partial-x", "file"), nil)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	WantError(t, Err(atomicfile.TryLock(dir)), "in use")
	WantError(t, Err(atomicfile.Lock(ctx, dir)), "deadline")
	Must(os.Stat(litter)) // it may be the holder's

	time.AfterFunc(20*time.Millisecond, unlock)
	Must(atomicfile.Lock(t.Context(), dir))()
	if _, err := os.Stat(litter); err == nil {
		t.Error("what an earlier writer left is still there")
	}
}

func TestInUseKeepsNoWriterOut(t *testing.T) {
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		for ctx.Err() == nil {
			atomicfile.InUse(dir)
			runtime.Gosched()
		}
	})
	for range 50 {
		unlock := Must(atomicfile.TryLock(dir))
		held := atomicfile.InUse(dir)
		if unlock(); !held || atomicfile.InUse(dir) {
			t.Fatalf("in use while locked: %v; and afterwards: %v", held, atomicfile.InUse(dir))
		}
	}
}
