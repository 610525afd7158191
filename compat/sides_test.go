package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// rename gives every file of a folder of classes another name.
func (w *workspace) rename(dir, prefix string) {
	walk(w.path(dir), func(path string) {
		OK(os.Rename(path, filepath.Join(filepath.Dir(path), prefix+filepath.Base(path))))
	})
}

// byPath returns the paths of a folder's files, on the sides that the release gave them.
func (w *workspace) byPath(dir string) (training, validation []string) {
	walk(w.path(dir), func(path string) {
		path = filepath.ToSlash(Must(filepath.Rel(w.path(dir), path)))
		if data.IsValidationPath(path) {
			validation = append(validation, path)
		} else {
			training = append(training, path)
		}
	})
	return training, validation
}

func (w *workspace) wantValue(args, key string, want int) {
	w.t.Helper()
	result := w.result(args)
	if inner, ok := strings.CutPrefix(key, "comparison."); ok {
		result, key = result["comparison"].(map[string]any), inner
	}
	if result[key] != float64(want) {
		w.t.Errorf("%s gave %v, want %d as %s", args, result, want, key)
	}
}

// The release knew files by their paths, so these tests have no facts of its own to compare with.
func skipOnTheRelease(t *testing.T) {
	if *record != "" {
		t.Skip()
	}
}

func TestFolderRegistryKeepsItsSidesThroughRenames(t *testing.T) {
	skipOnTheRelease(t)
	w := newWorkspace(t, "folder-registry", "photos")
	training, validation := w.byPath("photos")
	for _, path := range validation {
		WriteFile(w.path("held/"+path), w.read("photos/"+path))
	}
	const tune = "tune --data photos --model-dir folder-registry --smoke-test --force "
	const eval = "eval folder-registry/mnist --data "
	check := func() {
		t.Helper()
		w.wantValue(eval+"photos", "seen", len(training))
		w.wantValue(eval+"held", "seen", 0)
	}
	check()
	w.wantValue(tune+"--from-existing", "samples", 0) // which stores no model
	w.rename("photos", "a")
	w.wantValue(tune+"--from-existing", "samples", 0)
	check()

	w.wantValue(tune+"--from-scratch --layer-size 8", "comparison.samples", len(validation))
	w.rename("photos", "b")
	w.wantValue(tune+"--from-existing", "samples", 0)
	check()

	w.run("gaggle models promote 1 --model-dir folder-registry") // which saw 40 of the 60
	w.wantValue(tune+"--from-existing", "samples", 20)
	check()
}

func TestAFirstSearchOfAFolderResumesOnItsSides(t *testing.T) {
	skipOnTheRelease(t)
	w := newWorkspace(t, "folder-registry", "photos")
	OK(os.RemoveAll(w.path("folder-registry/mnist")))
	walk(w.path("photos"), func(path string) {
		if filepath.Base(path) >= "40" {
			OK(os.Remove(path))
		}
	})
	const tune = "tune --data photos --model-dir folder-registry --trials 3 --epochs 3 --parallel 1 "
	events := w.appended("folder-registry/.searches/mnist-ef4837a4aeca/journal.jsonl", func() {
		w.wantValue(tune+"--layer-size 8", "version", 1)
	})
	if searches := Must(filepath.Glob(w.path("folder-registry/.searches/mnist-*"))); len(events) > 0 || len(searches) != 3 {
		t.Errorf("a finished search went on with %v, or another began: %q", events, searches)
	}
	training, _ := w.byPath("photos")
	w.rename("photos", "a")
	w.wantValue(tune+"--from-existing", "samples", 0)
	w.wantValue("eval folder-registry/mnist/1 --data photos", "seen", len(training))
}
