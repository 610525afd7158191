// Package bucket reads a prefix of an object store as a folder. It is listed once, and its files are fetched into the
// cache of shards as they are read.
package bucket

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// An FS is a folder in an object store, as it was when it was listed. It is safe for concurrent use.
type FS struct {
	*listing
	ctx context.Context // for Open, which is given none
	dir string          // within the listing
}

type listing struct {
	address string          // with no slash at its end
	objects []remote.Object // in order of name
	packs   []int           // where each pack begins among the objects, and then their number
	entries func() (*shardcache.Cache, error)
	paths   sync.Map // in the cache, of the packs that have been opened, by their first object
}

// List lists the folder at an address. It returns nil if there is nothing in it. The context also covers [FS.Open].
func List(ctx context.Context, address string, cache disk.Cache) (*FS, error) {
	objects, err := remote.Client{}.List(ctx, address)
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	l := &listing{address: strings.TrimSuffix(address, "/"), objects: objects, packs: cutPacks(objects)}
	l.entries = sync.OnceValues(cache.Entries)
	return &FS{listing: l, ctx: ctx, dir: "."}, nil
}

// Folder returns a folder within f.
func (f *FS) Folder(name string) *FS {
	return &FS{listing: f.listing, ctx: f.ctx, dir: path.Join(f.dir, name)}
}

// String returns the folder's address.
func (f *FS) String() string { return disk.Join(f.address, f.dir) }

// search returns the position of the object that has a name, or else of the first after it.
func (l *listing) search(name string) (int, bool) {
	return slices.BinarySearchFunc(l.objects, name, func(o remote.Object, name string) int {
		return strings.Compare(o.Name, name)
	})
}

// below returns the objects in and below a folder, and what their names begin with.
func (l *listing) below(dir string) ([]remote.Object, string) {
	if dir == "." {
		return l.objects, ""
	}
	start, _ := l.search(dir + "/")
	end, _ := l.search(dir + "0") // the byte after the slash
	return l.objects[start:end], dir + "/"
}

// Stat implements [fs.StatFS]. A folder hides an object of its own name, which some tools write to mark it.
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	whole := path.Join(f.dir, name)
	if inside, _ := f.below(whole); len(inside) > 0 {
		return info{name: path.Base(whole), isDir: true}, nil
	}
	if i, found := f.search(whole); found {
		return info{name: path.Base(whole), size: f.objects[i].Size}, nil
	}
	return nil, f.errorIn(name, fs.ErrNotExist)
}

// ReadDir implements [fs.ReadDirFS].
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	objects, prefix := f.below(path.Join(f.dir, name))
	if len(objects) == 0 {
		return nil, f.errorIn(name, fs.ErrNotExist)
	}
	var entries []fs.DirEntry
	for len(objects) > 0 {
		child, _, isDir := strings.Cut(objects[0].Name[len(prefix):], "/")
		inside, _ := f.below(prefix + child)
		switch {
		case isDir:
			entries = append(entries, fs.FileInfoToDirEntry(info{name: child, isDir: true}))
			objects = objects[len(inside):]
			continue
		case len(inside) == 0:
			entries = append(entries, fs.FileInfoToDirEntry(info{name: child, size: objects[0].Size}))
		}
		objects = objects[1:]
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Stamp implements [digestcache.Stamper].
func (f *FS) Stamp(name string) digestcache.Stamp {
	i, found := f.search(path.Join(f.dir, name))
	if !found {
		return digestcache.Stamp{}
	}
	sum := sha256.Sum256(appendIdentity(nil, f.objects[i]))
	return digestcache.Stamp(sum[:])
}

// Open opens a file, but not a folder.
func (f *FS) Open(name string) (fs.File, error) { return f.OpenContext(f.ctx, name) }

// OpenContext implements [disk.ContextFS]. Nothing is fetched before the first Read, so that an outage is not taken for
// a file that has gone.
func (f *FS) OpenContext(ctx context.Context, name string) (fs.File, error) {
	i, found := f.search(path.Join(f.dir, name))
	if !found {
		return nil, f.errorIn(name, fs.ErrNotExist)
	}
	return &file{ctx: ctx, of: f.listing, number: i}, nil
}

func (f *FS) errorIn(name string, err error) error {
	return &fs.PathError{Op: "read", Path: f.Folder(name).String(), Err: err}
}

type file struct {
	ctx     context.Context
	of      *listing
	number  int
	content io.ReadCloser // nil until it is read
}

func (f *file) Stat() (fs.FileInfo, error) {
	o := f.of.objects[f.number]
	return info{name: path.Base(o.Name), size: o.Size}, nil
}

func (f *file) Read(p []byte) (int, error) {
	if f.content == nil {
		content, err := f.of.open(f.ctx, f.number)
		if err != nil {
			return 0, err
		}
		f.content = content
	}
	return f.content.Read(p)
}

func (f *file) Close() error {
	if f.content == nil {
		return nil
	}
	return f.content.Close()
}

type info struct {
	name  string
	size  int64
	isDir bool
}

func (i info) Name() string     { return i.name }
func (i info) Size() int64      { return i.size }
func (i info) IsDir() bool      { return i.isDir }
func (info) ModTime() time.Time { return time.Time{} }
func (info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.isDir {
		return fs.ModeDir | 0o555
	}
	return 0o444
}
