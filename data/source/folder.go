package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/folder"
)

func (d *Dataset) openFolder(root string) error {
	dir := splitFolder(root, d.config.Test)
	files, err := folder.Open(dir)
	if errors.Is(err, folder.ErrEmpty) {
		return fmt.Errorf("%s is not a dataset: expected a subfolder of images for each class, IDX files or tar shards",
			dir)
	}
	if err != nil {
		return err
	}
	d.folder = files
	d.examples = files
	d.labels = files.Labels()
	if n := files.Ignored(); n > 0 {
		d.config.noticef("%s: %d images in %d classes; ignored %d hidden or not images.", dir, d.Len(), len(d.labels), n)
	}
	return nil
}

// Folder returns the files of a dataset whose kind is [Folder], and nil for any other.
func (d *Dataset) Folder() *folder.Dataset { return d.folder }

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

// splitNames are the subfolders that hold splits, in order of preference as test images.
var splitNames = []string{"val", "valid", "validation", "test", "train"}

// splitFolder returns the subfolder that holds a split, if dir has only train/, val/ and the like, each with a
// subfolder for each class. Otherwise it returns dir.
func splitFolder(dir string, test bool) string {
	paths := map[string]string{}
	for _, name := range subfolders(dir) {
		split := strings.ToLower(name)
		if !slices.Contains(splitNames, split) {
			return dir
		}
		paths[split] = filepath.Join(dir, name)
	}
	if paths["train"] == "" || len(subfolders(paths["train"])) == 0 {
		return dir
	}
	if test {
		for _, split := range splitNames {
			if paths[split] != "" {
				return paths[split]
			}
		}
	}
	return paths["train"]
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
