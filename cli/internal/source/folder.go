package source

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

func (s *Source) openFolder(split idx.Split) (err error) {
	dir := splitFolder(s.Spec, split)
	if s.folder, err = folder.Open(dir); errors.Is(err, folder.ErrEmpty) {
		return fmt.Errorf("%s is not a dataset: expected a subfolder of images for each class, IDX files or tar shards", dir)
	} else if err != nil {
		return err
	}
	if n := s.folder.Ignored(); n > 0 {
		s.options.Display.Printf("%s: %d images in %d classes; ignored %d hidden or not images.", dir, s.folder.Len(), len(s.folder.Labels()), n)
	}
	s.Examples, s.Labels = s.folder, s.folder.Labels()
	return nil
}

// hasClasses reports whether a folder has several classes and no index. A tar file in it is then likely to be the
// archive that they came from.
func hasClasses(dir string) bool {
	if _, err := os.Stat(filepath.Join(dir, "index.json")); err == nil || len(subfolders(dir)) < 2 {
		return false
	}
	d, err := folder.Open(dir)
	return err == nil && len(d.Labels()) > 1
}

// splitFolder returns the part of a folder that has only train/, val/ and the like, each with a subfolder a class.
func splitFolder(dir string, split idx.Split) string {
	names := []string{"val", "valid", "validation", "test", "train"} // in order of preference as test images
	parts := map[string]string{}
	for _, name := range subfolders(dir) {
		if !slices.Contains(names, strings.ToLower(name)) {
			return dir
		}
		parts[strings.ToLower(name)] = filepath.Join(dir, name)
	}
	if parts["train"] == "" || len(subfolders(parts["train"])) == 0 {
		return dir
	}
	for _, name := range names {
		if split == idx.Test && parts[name] != "" {
			return parts[name]
		}
	}
	return parts["train"]
}

func subfolders(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // folder.Open reports what cannot be read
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

// IsFolder reports whether the samples are files, which are known by their paths and not by their numbers.
func (s *Source) IsFolder() bool { return s.folder != nil }

// IsValidation reports whether a row is kept for validation.
func (s *Source) IsValidation(row int) bool {
	if s.folder != nil {
		return data.IsValidationPath(s.folder.Path(row))
	}
	return data.IsValidation(row)
}

// First returns the first n rows to arrive, in ascending order. A folder lists its files by class, so they are
// taken to arrive in an order that their paths fix.
func (s *Source) First(n int) []int {
	count := n
	if s.folder != nil {
		count = s.Len()
	}
	rows := make([]int, count)
	for i := range rows {
		rows[i] = i
	}
	if n < count {
		arrival := func(row int) uint64 { return mix.Hash(mix.Text(s.folder.Path(row))) }
		slices.SortFunc(rows, func(a, b int) int { return cmp.Compare(arrival(a), arrival(b)) })
		slices.Sort(rows[:n])
	}
	return rows[:n]
}

// Stratum returns a row's class if that is known without reading it, and otherwise 0.
func (s *Source) Stratum(row int) int {
	if s.folder != nil {
		return s.folder.Class(row)
	}
	return 0
}
