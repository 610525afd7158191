package unsure

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// kept returns the class and confidence of each PNG file.
func kept(dir string) (found []string) {
	for _, path := range Must(filepath.Glob(filepath.Join(dir, "*", "*.png"))) {
		found = append(found, filepath.Base(filepath.Dir(path))+" "+filepath.Base(path)[:5])
	}
	return found
}

func offer(k *Keeper, label string, confidence float32) {
	k.Offer(Image{fmt.Append(Stripes(1).PNG(0), confidence), label, confidence}, time.Now())
	k.Wait()
}

func TestTheLeastSureAreKeptWithinTheBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		want := func(files ...string) {
			t.Helper()
			if got := kept(dir); !slices.Equal(got, files) {
				t.Fatalf("got %q, want %q", got, files)
			}
		}
		k := New(dir, log.Default())
		k.folder.maxFiles = 3
		for _, confidence := range []float32{0.875, 0.75, 0.25, 0.25, 0.5, 0.375, 0.625} {
			offer(k, "cat", confidence)
		}
		want("cat 0.250", "cat 0.375", "cat 0.500")

		// A file that a person has sorted is left alone, and makes room.
		path := Must(filepath.Glob(filepath.Join(dir, "cat", "0.5*")))[0]
		OK(os.Mkdir(filepath.Join(dir, "dog"), 0o777))
		OK(os.Rename(path, filepath.Join(dir, "dog", filepath.Base(path))))
		time.Sleep(rescanInterval)
		offer(k, "ant", 0.625)
		want("ant 0.625", "cat 0.250", "cat 0.375", "dog 0.500")

		// A restart counts what is there.
		k = New(dir, log.Default())
		k.folder.maxBytes = 2*len(Stripes(1).PNG(0)) + 20
		offer(k, "ant", 0.125)
		want("ant 0.125", "cat 0.250", "dog 0.500")
	})
}

func TestAnyLabelIsOneFolder(t *testing.T) {
	dir := t.TempDir()
	labels := []string{"", ".", "..", "../up", "T-shirt/top", "two\nlines", strings.Repeat("é", 300), "\xff"}
	for i, label := range labels {
		offer(New(dir, log.Default()), label, float32(i)/16)
	}
	f := folder{dir: dir}
	if f.scan(); len(f.files) != len(labels) {
		t.Errorf("got %q", kept(dir))
	}
}

func TestAFailureIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		blocked := WriteFile(filepath.Join(t.TempDir(), "file"), nil)
		k := New(blocked, log.New(&logged, "", 0))
		for range 2 {
			offer(k, "cat", 0.5)
			time.Sleep(rescanInterval)
		}
		OK(os.Remove(blocked))
		offer(k, "cat", 0.5)
		if strings.Count(logged.String(), "cannot keep") != 1 || len(kept(blocked)) != 1 {
			t.Errorf("it logged %q, and kept %q", &logged, kept(blocked))
		}
	})
}
