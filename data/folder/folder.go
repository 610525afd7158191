// Package folder reads a folder that has a subfolder of images for each class, or any other list of image files.
package folder

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxFileBytes bounds what is read into memory for one image.
const maxFileBytes = 512 << 20

// A Dataset lists the images that were in a folder when it was opened, in order of class and then of name.
type Dataset struct {
	fsys    fs.FS
	dir     string // what messages call the top of fsys
	labels  []string
	files   []imageFile
	ignored int
	foreign Foreign
	buffers sync.Pool // of *bytes.Buffer, for the content of files
	digests *digestcache.List
}

type imageFile struct {
	path  string // within dir, with forward slashes
	class int
}

// An Entry is the path of an image file, with forward slashes, and the name of its class.
type Entry struct{ Path, Class string }

// New returns a dataset of the listed files of a file system. It sorts them by class and then by path, as [Open] does.
// Errors and [Dataset.FullPath] use dir as the name of the file system's root.
func New(fsys fs.FS, dir string, entries []Entry) *Dataset {
	d := &Dataset{fsys: fsys, dir: dir, files: make([]imageFile, len(entries))}
	d.buffers.New = func() any { return new(bytes.Buffer) }
	d.digests = &digestcache.List{Name: dir, Files: d.Encoded(), Class: d.Class, Stamp: d.stamp}

	numbers := map[string]int{}
	for _, e := range entries {
		numbers[e.Class] = 0
	}
	names := slices.Sorted(maps.Keys(numbers))
	labels, merged := classes.Merge(names)
	d.labels = labels
	for i, name := range names {
		numbers[name] = merged[i]
	}

	for i, e := range entries {
		d.files[i] = imageFile{path: e.Path, class: numbers[e.Class]}
	}
	slices.SortFunc(d.files, func(a, b imageFile) int { return cmp.Or(a.class-b.class, comparePaths(a.path, b.path)) })
	return d
}

// comparePaths orders paths as a walk through their folders reaches them: a slash comes before any other byte.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return len(a) - len(b)
}

// Len returns the number of images.
func (d *Dataset) Len() int { return len(d.files) }

// Classes returns the number of classes.
func (d *Dataset) Classes() int { return len(d.labels) }

// Labels returns the names of the classes, in order. Adding a class can renumber the others, so match them by name.
// Names that differ only as NFC and NFD do are one class, and a byte that is not UTF-8 is spelled out, as in `caf\xe9`.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Ignored returns how many hidden entries and files that are not images were left out.
func (d *Dataset) Ignored() int { return d.ignored }

// Path returns the path of image i within the folder, with forward slashes.
func (d *Dataset) Path(i int) string { return d.files[i].path }

// FullPath returns the path of image i, joined to that of the folder.
func (d *Dataset) FullPath(i int) string { return disk.Join(d.dir, d.Path(i)) }

// FileSize returns the size of image i's file, or 0 if it has gone.
func (d *Dataset) FileSize(i int) int64 {
	info, err := fs.Stat(d.fsys, d.Path(i))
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
	return d.readFile(context.Background(), i, dst)
}

func (d *Dataset) open(ctx context.Context, i int) (fs.File, error) {
	if fsys, ok := d.fsys.(disk.ContextFS); ok {
		return fsys.OpenContext(ctx, d.Path(i))
	}
	return d.fsys.Open(d.Path(i))
}

func (d *Dataset) readFile(ctx context.Context, i int, dst *bytes.Buffer) error {
	if err := d.checkRow(i); err != nil {
		return err
	}
	f, err := d.open(ctx, i)
	if err != nil {
		return data.Damaged(err) // it was there, so it has been removed or made unreadable
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() > maxFileBytes {
		return data.Damaged(fmt.Errorf("%s: an image file may take up to %d MiB", d.FullPath(i), maxFileBytes>>20))
	}

	dst.Reset()
	dst.Grow(int(info.Size()) + bytes.MinRead) // or its doubling would take thrice the file's size
	_, err = dst.ReadFrom(io.LimitReader(f, maxFileBytes))
	return err
}

// Read implements [data.Dataset].
func (d *Dataset) Read(ctx context.Context, i int, dst *data.Example) error {
	content := d.buffers.Get().(*bytes.Buffer)
	defer d.buffers.Put(content)
	if err := d.readFile(ctx, i, content); err != nil {
		return err
	}
	if err := vision.Decode(&dst.Image, content.Bytes()); err != nil {
		return data.Damaged(&fs.PathError{Op: "decode", Path: d.FullPath(i), Err: err})
	}
	dst.Label = d.Class(i)
	return nil
}
