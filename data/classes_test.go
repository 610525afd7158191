package data_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// relabelled has a folder's method Class, which is not what its Read gives.
type relabelled struct{ *folder.Dataset }

func (relabelled) Read(_ context.Context, i int, dst *data.Example) error {
	dst.Label = 7 + i
	return nil
}

func TestClassesOf(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"a/0.png", "a/1.png", "b/0.png"} {
		WriteFile(filepath.Join(dir, path), Stripes(0).PNG(0))
	}
	files := Must(folder.Open(dir))
	OK(os.RemoveAll(dir)) // so that reading a file would fail

	check := func(d data.Dataset[data.Example], want ...int) {
		t.Helper()
		classes := data.ClassesOf(d)
		got := make([]int, classes.Len())
		for i := range got {
			OK(classes.Read(t.Context(), i, &got[i]))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the classes of a %T are %v, want %v", d, got, want)
		}
	}
	check(files, 0, 0, 1)
	check(data.Subset(files, []int{2, 0}), 1, 0)
	check(data.Subset(relabelled{files}, []int{2, 0}), 9, 7)
	WantError(t, data.ClassesOf(files).Read(t.Context(), 3, new(int)), "no sample 3")
}
