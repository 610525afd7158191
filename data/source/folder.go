package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/data/folder"
)

// classFolders is a folder of classes, as a fileSet.
type classFolders struct{ *folder.Dataset }

func (f classFolders) ReadFile(_ context.Context, i int, dst *bytes.Buffer) error {
	return f.Dataset.ReadFile(i, dst)
}

func (d *Dataset) openFolder(_ context.Context, root string) error {
	nested := func(name string) bool { return len(subfolders(filepath.Join(root, name))) > 0 }
	split, err := d.pickFolder(subfolders(root), nested)
	if err != nil {
		return err
	}
	dir := filepath.Join(root, split)
	files, err := folder.Open(dir)
	if errors.Is(err, folder.ErrEmpty) {
		return fmt.Errorf("%s is not a dataset: expected a subfolder of images for each class, IDX files or tar shards",
			dir)
	}
	if err != nil {
		return err
	}
	d.useFiles(classFolders{files})
	if n := files.Ignored(); n > 0 {
		d.config.noticef("%s: %d images in %d classes; ignored %d hidden or not images.", dir, d.Len(), len(d.labels), n)
	}
	return nil
}

// Folder returns the files of a dataset whose kind is [Folder], and nil for any other.
func (d *Dataset) Folder() *folder.Dataset {
	files, _ := d.files.(classFolders)
	return files.Dataset
}

// hasClasses reports whether a folder has several classes and no index. A tar file in it is then likely to be the
// archive that they came from.
func hasClasses(dir string) bool {
	if _, err := os.Stat(filepath.Join(dir, "index.json")); err == nil {
		return false
	}
	if len(subfolders(dir)) < 2 {
		return false
	}
	d, err := folder.Open(dir)
	return err == nil && len(d.Labels()) > 1
}

// subfolders returns the names of the folders in dir, and of links to folders, but for hidden ones.
func subfolders(dir string) []string {
	entries, _ := os.ReadDir(dir) // folder.Open reports what cannot be read
	var names []string
	for _, e := range entries {
		if e.Type().IsRegular() || strings.HasPrefix(e.Name(), ".") || e.Name() == "__MACOSX" {
			continue
		}
		if info, err := os.Stat(filepath.Join(dir, e.Name())); err == nil && info.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names
}
