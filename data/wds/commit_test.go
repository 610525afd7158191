package wds

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// begin returns a writer that has been given three samples, whose keys are their rows.
func begin(dir, text string, c WriterConfig) *Writer {
	c.MaxSamples = 1
	w := Must(Create(dir, c))
	for i := range 3 {
		OK(w.Write(&Sample{Key: fmt.Sprint(w.Len()), Fields: []Field{{"txt", fmt.Append(nil, text, i)}}}))
	}
	return w
}

// killAfter leaves a folder as a kill would, once so many shards have been moved, or with 4 once the index is written.
func killAfter(w *Writer, steps int) {
	defer w.unlock()
	if steps == 4 {
		Must(w.Commit())
		return
	}
	OK(w.endShard())
	OK(w.moveShards(intent{Format: intentFormat, Shards: w.entries}))
	for _, e := range w.entries[steps:] {
		OK(os.Rename(filepath.Join(w.dir, e.URL), filepath.Join(w.stagingDir(), e.URL)))
	}
}

// wantRows checks the number of samples in a folder's index, and in its tar files of one sample each.
func wantRows(t *testing.T, dir string, want int) {
	t.Helper()
	rows, tars := open(t, dir, Config{}).Len(), Must(filepath.Glob(filepath.Join(dir, "*.tar")))
	if rows != want || len(tars) != want {
		t.Errorf("the index has %d samples, and the folder %v; want %d", rows, tars, want)
	}
}

func TestRepeatingAKilledWriter(t *testing.T) {
	for steps := range 5 {
		dir := t.TempDir()
		for round, c := range []WriterConfig{{NoAppend: true}, {}} {
			text := fmt.Sprint("round", round)
			killAfter(begin(dir, text, c), steps)
			begin(dir, text, c).Abort()
			killAfter(begin(dir, text, c), 4)
			w := begin(dir, text, c)
			if added := Must(w.Commit()); added != 3 || w.Len() != 3*(round+1) {
				t.Errorf("after %d steps, it added %d to make %d", steps, added, w.Len())
			}
			OK(w.Close())
			wantRows(t, dir, 3*(round+1))
		}
		OK(begin(dir, "round1", WriterConfig{}).Close()) // the last writer finished, so this is no repeat
		wantRows(t, dir, 9)
	}
}

func TestOtherSamplesAfterAKilledWriter(t *testing.T) {
	dir := t.TempDir()
	killAfter(begin(dir, "a", WriterConfig{}), 4)
	WantError(t, begin(dir, "b", WriterConfig{NoAppend: true}).Close(), "3 samples already")
	OK(begin(dir, "b", WriterConfig{}).Close())
	wantRows(t, dir, 6)
}

func TestOnlyAKilledWritersOwnFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	killAfter(begin(dir, "a", WriterConfig{}), 1)
	foreign := WriteFile(filepath.Join(dir, shardName(1)), numbered(0, 1))
	WantError(t, Err(Create(dir, WriterConfig{})), "tar files and no index")
	if !exists(foreign) {
		t.Error("another's file was removed")
	}
}

// The fixture is what killAfter(begin(dir, "a", WriterConfig{}), 4) left. It is never written again.
func TestAStoredIntentOfFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	OK(os.CopyFS(dir, os.DirFS("testdata/unclosed")))
	OK(begin(dir, "a", WriterConfig{}).Close())
	wantRows(t, dir, 3)
}
