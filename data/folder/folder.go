// Package folder reads a folder that has a subfolder of images for each class.
package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder/internal/digestcache"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxFileBytes bounds what is read into memory for one image.
const maxFileBytes = 512 << 20

// ErrEmpty means that a folder holds no class.
var ErrEmpty = errors.New("has no subfolder with images in it")

// A Dataset lists the images that were in a folder when it was opened, in order of class and then of name.
type Dataset struct {
	dir     string
	labels  []string
	files   []imageFile
	ignored int
	loose   bool      // images at the top, which have no class, are listed too
	buffers sync.Pool // of *bytes.Buffer, for the content of files

	cache     func() *digestcache.Cache // opens it once
	digestsMu sync.Mutex
	digests   [][16]byte // once Digests has found them
}

type imageFile struct {
	path  string // within dir, with forward slashes
	class int
}

// Open lists a folder. Each subfolder that holds images, at any depth, is a class. Links are followed.
// Hidden files and those that are not images are left out, and counted. An image file may take up to 512 MiB.
func Open(dir string) (*Dataset, error) {
	d := &Dataset{dir: dir}
	d.buffers.New = func() any { return new(bytes.Buffer) }
	d.cache = sync.OnceValue(d.openCache)
	if err := d.list("", nil); err != nil {
		return nil, err
	}
	if len(d.files) == 0 {
		return nil, fmt.Errorf("%s %w", dir, ErrEmpty)
	}
	return d, nil
}

// Images returns the paths of the images in and below a folder, in order of name. It finds those that [Open] does, and
// those that are in no subfolder. It is an error if there are none.
func Images(dir string) ([]string, error) {
	d := &Dataset{dir: dir, loose: true}
	if err := d.list("", nil); err != nil {
		return nil, err
	}
	if len(d.files) == 0 {
		return nil, fmt.Errorf("%s has no images in or below it", dir)
	}
	paths := make([]string, len(d.files))
	for i, f := range d.files {
		paths[i] = d.fullPath(f.path)
	}
	return paths, nil
}

// list adds the images in and below a folder, whose path within the dataset is "" for the top. The folders above it
// are its ancestors: if a link has led back to one of them, it adds nothing.
func (d *Dataset) list(folder string, ancestors []fs.FileInfo) error {
	info, err := os.Stat(d.fullPath(folder))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil
	}
	entries, err := os.ReadDir(d.fullPath(folder))
	if err != nil {
		return err
	}

	atTop := folder == ""
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		mode := e.Type()
		if mode&fs.ModeSymlink != 0 {
			if target, err := os.Stat(d.fullPath(name)); err == nil {
				mode = target.Mode()
			}
		}

		switch {
		case isHidden(e.Name()):
			d.ignored++
		case mode.IsDir():
			before := len(d.files)
			if err := d.list(name, append(ancestors, info)); err != nil {
				return err
			}
			if atTop && len(d.files) > before {
				d.labels = append(d.labels, name)
			}
		case (d.loose || !atTop) && mode.IsRegular() && isImage(d.fullPath(name)):
			// The label of this class is appended once its folder has been listed, so it will be the next.
			d.files = append(d.files, imageFile{path: name, class: len(d.labels)})
		default:
			d.ignored++
		}
	}
	return nil
}

// isHidden reports whether a name is that of a dot file, or of a folder of metadata that macOS or a Synology NAS adds.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || name == "__MACOSX" || name == "@eaDir"
}

// isImage reports whether a file is an image. It trusts a usual extension, so that a large folder is listed without
// opening its files, and a damaged image is reported when it is read and not passed over. Other files are told by their
// first bytes.
func isImage(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff":
		return true
	}

	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 32)
	n, _ := io.ReadFull(f, head)
	return vision.IsImage(head[:n])
}

// fullPath turns a path within the dataset into one that can be opened.
func (d *Dataset) fullPath(path string) string { return filepath.Join(d.dir, filepath.FromSlash(path)) }

// Len returns the number of images.
func (d *Dataset) Len() int { return len(d.files) }

// Classes returns the number of classes.
func (d *Dataset) Classes() int { return len(d.labels) }

// Labels returns the names of the classes, in order. Adding a class can renumber the others, so match them by name.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Ignored returns how many hidden entries and files that are not images were left out.
func (d *Dataset) Ignored() int { return d.ignored }

// Path returns the path of image i within the folder, with forward slashes.
func (d *Dataset) Path(i int) string { return d.files[i].path }

// FullPath returns a path by which image i can be opened.
func (d *Dataset) FullPath(i int) string { return d.fullPath(d.files[i].path) }

// FileSize returns the size of image i's file, or 0 if it has gone.
func (d *Dataset) FileSize(i int) int64 {
	info, err := os.Stat(d.fullPath(d.Path(i)))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Class returns the class of image i.
func (d *Dataset) Class(i int) int { return d.files[i].class }

func (d *Dataset) checkRow(i int) error {
	if i < 0 || i >= d.Len() {
		return fmt.Errorf("there is no sample %d: they are numbered 0 to %d", i, d.Len()-1)
	}
	return nil
}

// ReadFile replaces the contents of dst with the bytes of image i's file.
func (d *Dataset) ReadFile(i int, dst *bytes.Buffer) error {
	if err := d.checkRow(i); err != nil {
		return err
	}
	f, err := os.Open(d.fullPath(d.Path(i)))
	if err != nil {
		return data.Damaged(err) // it was there, so it has been removed or made unreadable
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxFileBytes {
		return data.Damaged(fmt.Errorf("%s: an image file may take up to %d MiB", f.Name(), maxFileBytes>>20))
	}

	dst.Reset()
	_, err = dst.ReadFrom(io.LimitReader(f, maxFileBytes))
	return err
}

// Read implements [data.Dataset].
func (d *Dataset) Read(_ context.Context, i int, dst *data.Example) error {
	content := d.buffers.Get().(*bytes.Buffer)
	defer d.buffers.Put(content)
	if err := d.ReadFile(i, content); err != nil {
		return err
	}
	if err := vision.Decode(&dst.Image, content.Bytes()); err != nil {
		return data.Damaged(&fs.PathError{Op: "decode", Path: d.fullPath(d.Path(i)), Err: err})
	}
	dst.Label = d.Class(i)
	return nil
}
