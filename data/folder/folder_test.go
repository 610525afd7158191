package folder_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestOpen(t *testing.T) {
	dir, image := t.TempDir(), Stripes(0).PNG(0)
	for _, name := range []string{
		"dog/b.JPG", "dog/deep/no extension", "cat/a.png", "cat/._a.png", ".cache/x.png", "loose.png", "__MACOSX/cat/a.png",
	} {
		WriteFile(filepath.Join(dir, name), image)
	}
	WriteFile(filepath.Join(dir, "ant/notes.txt"), []byte("no images here"))
	WriteFile(filepath.Join(dir, "cat/torn.png"), image[:60])
	OK(os.Symlink(dir, filepath.Join(dir, "cat/loop")))
	OK(os.Symlink("cat/a.png", filepath.Join(dir, "dog/dangling.png")))
	OK(os.Symlink("../cat/a.png", filepath.Join(dir, "dog/link.png")))

	d := Must(folder.Open(dir))
	var paths []string
	for i := range d.Len() {
		paths = append(paths, d.Path(i))
	}
	want := []string{"cat/a.png", "cat/torn.png", "dog/b.JPG", "dog/deep/no extension", "dog/link.png"}
	if !slices.Equal(paths, want) || !slices.Equal(d.Labels(), []string{"cat", "dog"}) || d.Ignored() != 6 {
		t.Errorf("got %q in classes %q, ignoring %d", paths, d.Labels(), d.Ignored())
	}
	var e data.Example
	if OK(d.Read(t.Context(), 3, &e)); e.Label != 1 || e.Image.Width != 28 {
		t.Errorf("got label %d and width %d", e.Label, e.Image.Width)
	}
	err := d.Read(t.Context(), 1, &e)
	if WantError(t, err, "torn.png"); !errors.Is(err, data.ErrDamaged) {
		t.Error("a torn image is not marked as damaged")
	}
	WantError(t, d.Read(t.Context(), 5, &e), "no sample 5")
	WantError(t, Err(folder.Open(filepath.Join(dir, "ant"))), "no subfolder with images")
}
