package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/vision"
)

// ErrEmpty means that a folder holds no class.
var ErrEmpty = errors.New("has no subfolder with images in it")

// Open lists a folder. Each subfolder that holds images, at any depth, is a class. Links are followed.
// Hidden files and those that are not images are left out, and counted. An image file may take up to 512 MiB.
func Open(dir string) (*Dataset, error) { return OpenFS(disk.FS(dir), dir) }

// OpenFS is like [Open], for the root of a file system, such as an embedded one.
// Errors and [Dataset.FullPath] use dir as the root's name.
func OpenFS(fsys fs.FS, dir string) (*Dataset, error) {
	l := lister{fsys: fsys, foreign: Foreign{}}
	if err := l.list(".", nil); err != nil {
		return nil, err
	}
	if len(l.images) == 0 && len(l.foreign) > 0 {
		return nil, fmt.Errorf("%s has only %s", dir, l.foreign)
	}
	if len(l.images) == 0 {
		return nil, fmt.Errorf("%s %w", dir, ErrEmpty)
	}
	d := New(fsys, dir, l.images)
	d.digests.Whole = true
	d.ignored, d.foreign = l.ignored, l.foreign
	return d, nil
}

// Images returns the paths of the images in and below a folder, in order of name. It finds those that [Open] does, and
// those that are in no subfolder. It is an error if there are none. It also counts those that cannot be read.
func Images(dir string) ([]string, Foreign, error) {
	l := lister{fsys: disk.FS(dir), loose: true, foreign: Foreign{}}
	if err := l.list(".", nil); err != nil {
		return nil, nil, err
	}
	if len(l.images) == 0 && len(l.foreign) > 0 {
		return nil, nil, fmt.Errorf("%s has only %s", dir, l.foreign)
	}
	if len(l.images) == 0 {
		return nil, nil, fmt.Errorf("%s has no images in or below it", dir)
	}
	paths := make([]string, len(l.images))
	for i, image := range l.images {
		paths[i] = disk.Join(dir, image.Path)
	}
	return paths, l.foreign, nil
}

// A lister finds the images in a file system.
type lister struct {
	fsys    fs.FS
	loose   bool // images at the top, which have no class, are listed too
	images  []Entry
	ignored int
	foreign Foreign // these are among the ignored
}

// list adds the images in and below a folder. The folders above it are its ancestors: if a link has led back to one of
// them, it adds nothing.
func (l *lister) list(folder string, ancestors []fs.FileInfo) error {
	info, err := fs.Stat(l.fsys, folder)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil
	}
	entries, err := fs.ReadDir(l.fsys, folder)
	if err != nil {
		return err
	}

	class, _, _ := strings.Cut(folder, "/")
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		mode := e.Type()
		if mode&fs.ModeSymlink != 0 {
			if target, err := fs.Stat(l.fsys, name); err == nil {
				mode = target.Mode()
			}
		}

		switch {
		case disk.IsHidden(e.Name()):
			l.ignored++
		case mode.IsDir():
			if err := l.list(name, append(ancestors, info)); err != nil {
				return err
			}
		case (l.loose || folder != ".") && mode.IsRegular() && l.isImage(name):
			l.images = append(l.images, Entry{Path: name, Class: class})
		default:
			l.ignored++
		}
	}
	return nil
}

// isImage reports whether a file is an image. It trusts a usual extension, so that a large folder is listed without
// opening its files, and a damaged image is reported when it is read and not passed over. Other files are told by their
// first bytes, and it counts those that are foreign images.
func (l *lister) isImage(name string) bool {
	if vision.HasImageExtension(name) {
		return true
	}
	f, err := l.fsys.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 256)
	n, _ := io.ReadFull(f, head)
	if vision.IsImage(head[:n]) {
		return true
	}
	if format := imagefile.ForeignFormat(name, head[:n]); format != "" {
		l.foreign[format]++
	}
	return false
}
