// Package archive reads the files of a zip or a plain tar in place, as the folder that unpacking it would give.
// Only their names and places are kept in memory, and nothing is written.
package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
)

const (
	maxMembers = 1 << 24 // files and folders
	maxName    = 4096    // bytes in a member's path
)

// An FS is a folder in an archive. It is safe for concurrent use. Its names need not be UTF-8.
type FS struct {
	name    string // of the archive, for messages
	stamp   digestcache.Stamp
	members map[string]*member // by path
	dir     string
}

// A member is a file or a folder. It is its own [fs.FileInfo].
type member struct {
	name     string
	size     int64
	open     func() (io.ReadCloser, error) // nil for a folder
	children []*member
}

func newFS(name string, stamp digestcache.Stamp) *FS {
	return &FS{name: name, stamp: stamp, members: map[string]*member{".": {name: "."}}, dir: "."}
}

// clean returns a member's path from the top of the archive.
func clean(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// isHidden reports whether a path is that of a hidden file, or lies in a hidden folder.
func isHidden(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part != "." && part != ".." && disk.IsHidden(part)
	})
}

// addFile adds a file, and the folders above it. A later file replaces an earlier one, as it would when unpacked.
func (f *FS) addFile(name string, size int64, open func() (io.ReadCloser, error)) error {
	name = clean(name)
	switch {
	case len(name) > maxName:
		return fmt.Errorf("a name has %d bytes, and the limit is %d", len(name), maxName)
	case len(f.members) > maxMembers:
		return fmt.Errorf("it passes the limit of %d files and folders", maxMembers)
	case name == ".." || strings.HasPrefix(name, "../"):
		return fmt.Errorf("%q lies outside the archive", name)
	}
	m, err := f.place(name)
	if err != nil {
		return err
	}
	if name == "." || m.children != nil {
		return fmt.Errorf("%q is both a file and a folder", name)
	}
	m.size = size
	m.open = open
	return nil
}

// place returns the member at a path, which it adds as an empty folder if there is none.
func (f *FS) place(name string) (*member, error) {
	if m := f.members[name]; m != nil {
		return m, nil
	}
	parent, err := f.place(path.Dir(name))
	if err != nil {
		return nil, err
	}
	if !parent.IsDir() {
		return nil, fmt.Errorf("%q is both a file and a folder", path.Dir(name))
	}
	m := &member{name: path.Base(name)}
	parent.children = append(parent.children, m)
	f.members[name] = m
	return m, nil
}

// find returns the member that has a name in f's folder.
func (f *FS) find(name string) (*member, error) {
	m := f.members[path.Join(f.dir, name)]
	if m == nil {
		return nil, f.errorIn(name, fs.ErrNotExist)
	}
	return m, nil
}

func (f *FS) errorIn(name string, err error) error {
	return &fs.PathError{Op: "read", Path: f.Folder(name).String(), Err: err}
}

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	m, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// ReadDir implements [fs.ReadDirFS].
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	m, err := f.find(name)
	if err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, len(m.children))
	for i, child := range m.children {
		entries[i] = fs.FileInfoToDirEntry(child)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Folder returns a folder within f.
func (f *FS) Folder(name string) *FS {
	sub := *f
	sub.dir = path.Join(f.dir, name)
	return &sub
}

// String returns the archive's name, and then the folder's path in it.
func (f *FS) String() string { return disk.Join(f.name, f.dir) }

// Stamp implements [digestcache.Stamper].
func (f *FS) Stamp(name string) digestcache.Stamp { return f.stamp.Member(path.Join(f.dir, name)) }

// Open opens a file, but not a folder.
func (f *FS) Open(name string) (fs.File, error) {
	m, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if m.IsDir() {
		return nil, f.errorIn(name, errors.New("it is a folder"))
	}
	content, err := m.open()
	if err != nil {
		return nil, f.errorIn(name, err)
	}
	return &openFile{content, m, f, name}, nil
}

type openFile struct {
	io.ReadCloser
	member *member
	in     *FS
	name   string
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.member, nil }

func (f *openFile) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		err = f.in.errorIn(f.name, err)
	}
	return n, err
}

func (m *member) Name() string       { return m.name }
func (m *member) Size() int64        { return m.size }
func (m *member) IsDir() bool        { return m.open == nil }
func (m *member) ModTime() time.Time { return time.Time{} }
func (m *member) Sys() any           { return nil }

func (m *member) Mode() fs.FileMode {
	if m.IsDir() {
		return fs.ModeDir | 0o555
	}
	return 0o444
}
