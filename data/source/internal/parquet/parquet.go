// Package parquet reads images and their classes from Parquet files, such as Hugging Face's datasets writes.
//
// Row groups are a [Dataset]'s shards. One is unpacked when it is needed: into memory if it is small, and otherwise
// into the cache of shards. Beyond those, a dataset keeps four bytes a row.
package parquet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Config says which columns to read, and where files are kept.
type Config struct {
	// Image names a column of bytes, or a struct of "bytes" and "path". Empty means "image", "img" or the only one.
	Image string
	// Label names a column of integers or text. Empty means "label", "labels" or the only one whose classes have names.
	Label string

	CacheDir  string // for files behind URLs and for large row groups; empty means "shards" in Gaggle's cache
	CacheSize int64  // in bytes; 0 means 32 GiB
	// Progress is told how many bytes of a file behind a URL have come.
	Progress func(file string, done, total int64)
}

// A Dataset is the rows of a list of files. It is a [data.Dataset], a [data.Listing] and [data.Sharded], and is safe
// for concurrent use.
type Dataset struct {
	files   []*file
	groups  []rowGroup // but for empty ones
	edges   []int      // the number of each group's first row, and then the length
	classes []int32
	labels  []string

	pool    *pool
	digests *digestcache.List
	buffers sync.Pool // of *bytes.Buffer, for the content of images
}

// Open reads the footers and the labels of some files, which are paths or URLs. The latter are fetched, and must fit in
// the cache together. Every row must have a label. The context does not outlast the call.
func Open(ctx context.Context, files []string, c Config) (*Dataset, error) {
	if len(files) == 0 {
		return nil, errors.New("expected at least one Parquet file")
	}
	cache := disk.Cache{Dir: c.CacheDir, Size: c.CacheSize, Progress: c.Progress}
	entries, err := cache.Entries()
	if err != nil {
		return nil, err
	}
	d := &Dataset{edges: []int{0}}
	d.buffers.New = func() any { return new(bytes.Buffer) }
	err = d.openFiles(ctx, files, cache, c)
	if err == nil && d.Len() == 0 {
		err = fmt.Errorf("%s has no rows", d.files[0].name)
	}
	if err != nil {
		return nil, errors.Join(err, d.closeFiles())
	}
	d.pool = newPool(d.groups, entries)
	d.digests = &digestcache.List{Name: files[0], Whole: true, Files: d.Encoded(), Class: d.Class, Stamp: d.stamp}
	return d, nil
}

func (d *Dataset) openFiles(ctx context.Context, addresses []string, cache disk.Cache, c Config) error {
	var labels labelReader
	for _, address := range addresses {
		f, err := openFile(ctx, address, cache, c)
		if err != nil {
			return err
		}
		d.files = append(d.files, f)
		first := 0
		for number := range f.Groups() {
			if f.Rows(number) == 0 {
				continue
			}
			g := rowGroup{file: f, number: number, first: first}
			if err := cmp.Or(context.Cause(ctx), labels.read(g)); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			first += g.rows()
			d.groups = append(d.groups, g)
			d.edges = append(d.edges, len(labels.classes))
		}
	}
	d.classes, d.labels = labels.finish()
	setStems(d.files)
	return nil
}

// setStems names each file by its path below the folder that holds them all, less the extension.
func setStems(files []*file) {
	top, _ := path.Split(filepath.ToSlash(files[0].name))
	for _, f := range files {
		for !strings.HasPrefix(filepath.ToSlash(f.name), top) {
			top, _ = path.Split(top[:len(top)-1])
		}
	}
	for _, f := range files {
		f.stem = strings.TrimSuffix(filepath.ToSlash(f.name)[len(top):], ".parquet")
	}
}

// Len returns the number of rows.
func (d *Dataset) Len() int { return len(d.classes) }

// Labels returns the names of the classes, or nil if they have only numbers.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Class returns the class of row i.
func (d *Dataset) Class(i int) int { return int(d.classes[i]) }

// Edges implements [data.Sharded].
func (d *Dataset) Edges() []int { return d.edges }

// Prefetch implements [data.Sharded]. It unpacks the row groups of now, and keeps them until they have been read.
// Those of next would double the memory, so they wait.
func (d *Dataset) Prefetch(now, _ []int) error { return d.pool.expect(now) }

// locate returns the number of the group that holds row i, and the row's number in its file.
func (d *Dataset) locate(i int) (group, row int) {
	group = sort.SearchInts(d.edges, i+1) - 1
	return group, d.groups[group].first + i - d.edges[group]
}

// Path returns a name for row i, such as "train-00000-of-00002/17". Each file's rows are counted from 0.
func (d *Dataset) Path(i int) string {
	group, row := d.locate(i)
	return d.groups[group].stem + "/" + strconv.Itoa(row)
}

// FullPath returns row i's file and its number there, as in "data/train-00000-of-00002.parquet#17".
func (d *Dataset) FullPath(i int) string {
	group, row := d.locate(i)
	return d.groups[group].name + "#" + strconv.Itoa(row)
}

// FileSize returns 0, since the size of an image is known only once it is read: see [data.Listing].
func (d *Dataset) FileSize(int) int64 { return 0 }

// ReadFile replaces the contents of dst with the bytes of row i's image.
func (d *Dataset) ReadFile(ctx context.Context, i int, dst *bytes.Buffer) error {
	file, err := d.appendImage(ctx, i, dst.Bytes()[:0])
	*dst = *bytes.NewBuffer(file)
	return err
}

// appendImage appends the bytes of row i's image to dst.
func (d *Dataset) appendImage(ctx context.Context, i int, dst []byte) ([]byte, error) {
	if i < 0 || i >= d.Len() {
		return dst, fmt.Errorf("there is no sample %d among %d", i, d.Len())
	}
	group, _ := d.locate(i)
	s, err := d.pool.acquire(ctx, group)
	if err == nil {
		defer d.pool.release(s)
		dst, err = d.groups[group].appendImage(dst, &s.images, i-d.edges[group])
	}
	if err != nil {
		return dst, &fs.PathError{Op: "read", Path: d.FullPath(i), Err: err}
	}
	return dst, nil
}

// Read implements [data.Dataset].
func (d *Dataset) Read(ctx context.Context, i int, dst *data.Example) error {
	content := d.buffers.Get().(*bytes.Buffer)
	defer d.buffers.Put(content)
	if err := d.ReadFile(ctx, i, content); err != nil {
		return err
	}
	if err := vision.Decode(&dst.Image, content.Bytes()); err != nil {
		return data.Damaged(&fs.PathError{Op: "decode", Path: d.FullPath(i), Err: err})
	}
	dst.Label = d.Class(i)
	return nil
}

// Encoded returns the samples with their images as files: see [data.EncodedOf].
func (d *Dataset) Encoded() data.Dataset[data.Encoded] { return encoded{d} }

type encoded struct{ of *Dataset }

func (e encoded) Len() int { return e.of.Len() }

func (e encoded) Read(ctx context.Context, i int, dst *data.Encoded) (err error) {
	if dst.File, err = e.of.appendImage(ctx, i, dst.File[:0]); err != nil {
		return err
	}
	dst.Label = e.of.Class(i)
	return nil
}

func (e encoded) CachedIDs() imagefile.IDs { return e.of.digests }

// Digests implements [data.Listing]. They are cached, so a local file is read only if it has changed.
func (d *Dataset) Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error) {
	return d.digests.All(ctx, progress)
}

func (d *Dataset) stamp(i int) digestcache.Stamp {
	group, row := d.locate(i)
	g := d.groups[group]
	if g.path != nil && !g.IsFull(g.number, g.image) {
		return digestcache.Stamp{} // an image that lies outside the file may change on its own
	}
	return g.stored.Stamp.Member(g.image.Name + "#" + strconv.Itoa(row))
}

// Digest returns a checksum of the files' footers, and of which columns are read. It is the same for a copy.
func (d *Dataset) Digest() string {
	h := sha256.New()
	for _, f := range d.files {
		h.Write(fmt.Appendf(nil, "%x %q %q\n", f.Checksum, f.image.Name, f.label.Name))
	}
	return fmt.Sprintf("%.16x", h.Sum(nil))
}

// Close ends any unpacking, and closes the files.
func (d *Dataset) Close() error {
	d.pool.close()
	return d.closeFiles()
}

func (d *Dataset) closeFiles() (err error) {
	for _, f := range d.files {
		err = cmp.Or(err, f.stored.Close())
	}
	return err
}
