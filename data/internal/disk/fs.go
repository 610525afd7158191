// Package disk gives the readers of datasets their files: those of a folder, or a local copy of one that is
// behind a URL.
package disk

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// An FS is the files in a folder. Unlike [os.DirFS], it takes any path that the system does: one that is not UTF-8, is
// absolute or leads out of the folder. Its errors have the whole path.
type FS string

// Open implements [fs.FS].
func (f FS) Open(name string) (fs.File, error) { return os.Open(Join(string(f), name)) }

// ReadDir implements [fs.ReadDirFS].
func (f FS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(Join(string(f), name)) }

// Stat implements [fs.StatFS].
func (f FS) Stat(name string) (fs.FileInfo, error) { return os.Stat(Join(string(f), name)) }

// Sub implements [fs.SubFS].
func (f FS) Sub(dir string) (fs.FS, error) { return FS(Join(string(f), dir)), nil }

// Stamp implements [digestcache.Stamper].
func (f FS) Stamp(name string) digestcache.Stamp {
	if filepath.IsAbs(name) {
		return digestcache.StampOf("", name)
	}
	return digestcache.StampOf(string(f), name)
}

// A ContextFS is a file system whose reads may wait for a server, until the context ends.
type ContextFS interface {
	OpenContext(ctx context.Context, name string) (fs.File, error)
}

// Join returns the whole path of a name, with forward slashes, that starts at a folder or a URL.
func Join(dir, name string) string {
	switch {
	case filepath.IsAbs(name):
		return name
	case !remote.IsURL(dir):
		return filepath.Join(dir, filepath.FromSlash(name))
	case name == ".":
		return dir
	}
	return dir + "/" + name
}

// IsHidden reports whether a name is that of a dot file, or of a folder of metadata that macOS or a Synology NAS adds.
func IsHidden(name string) bool {
	return strings.HasPrefix(name, ".") || name == "__MACOSX" || name == "@eaDir"
}
