package retrain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/retrain"
)

var pets = map[int]string{0: "cat", 6: "dog"}

// twoNights makes two versions live in turn, by force, as a folder grows.
func twoNights(t *testing.T) (c retrain.Config, dir string) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	dir = t.TempDir()
	c = shortNight(t, addStripes(dir, 0, 150, pets))
	c.Trials, c.Epochs, c.Force = 1, 2, true
	Must(retrain.Run(t.Context(), c))
	c.Data = addStripes(dir, 150, 250, pets)
	Must(retrain.Run(t.Context(), c))
	return c, dir
}

func wantHeld(t *testing.T, c retrain.Config, when string) {
	t.Helper()
	r := Must(retrain.Run(t.Context(), c))
	if r.Promoted || !strings.Contains(strings.Join(r.Reasons(), "\n"), "version 2, which was rolled back") {
		t.Fatalf("%s, version %d has the reasons %q", when, r.Version, r.Reasons())
	}
}

func TestOnlyOtherNewFilesEndARollback(t *testing.T) {
	c, dir := twoNights(t)
	Must(c.Registry.Rollback(t.Context(), "model"))
	old, fresh := Must(filepath.Glob(dir+"/cat/??.png")), Must(filepath.Glob(dir+"/cat/2??.png"))
	night := func(when string) {
		c.Data = Must(folder.Open(dir))
		wantHeld(t, c, when)
	}
	OK(os.Rename(fresh[0], dir+"/cat/z.png"))
	night("after a renaming")
	WriteFile(dir+"/cat/copy.png", Must(os.ReadFile(fresh[1])))
	night("after a copy")
	OK(os.Remove(old[0]))
	night("after an old file's removal")

	OK(os.Rename(dir+"/cat/z.png", dir+"/dog/z.png"))
	c.Data = Must(folder.Open(dir))
	if r := Must(retrain.Run(t.Context(), c)); !r.Promoted {
		t.Errorf("with a label changed, the reasons are %q", r.Reasons())
	}
}

func TestARollbackDuringANightHoldsItsWinnerBack(t *testing.T) {
	c, dir := twoNights(t)
	c.Data = addStripes(dir, 250, 350, pets)
	c.Notice = func(text string) {
		if strings.HasPrefix(text, "Continuing from version 2") {
			Must(c.Registry.Rollback(t.Context(), "model"))
		}
	}
	wantHeld(t, c, "after a rollback during the search")
	if r := Must(retrain.Run(t.Context(), c)); !r.Promoted || r.Previous != 1 {
		t.Errorf("the next night gave %+v", r.Outcome)
	}
}

func TestTheGateNamesAClassWithNoRows(t *testing.T) {
	var rows []int
	var e data.Example
	for row := range 400 {
		OK(Stripes(0).Read(t.Context(), row, &e))
		if e.Label != 2 {
			rows = append(rows, row)
		}
	}
	var notices []string
	c := shortNight(t, data.Subset(Stripes(400), rows))
	c.Trials, c.Epochs, c.Notice = 1, 1, func(text string) { notices = append(notices, text) }
	Must(retrain.Run(t.Context(), c))
	if text := strings.Join(notices, "\n"); !strings.Contains(text, " 2 (0)") {
		t.Errorf("the night said: %s", text)
	}
}
