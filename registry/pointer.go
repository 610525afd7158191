package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	pointerFile   = "live.json"
	pointerFormat = 1
)

// A pointer is the content of pointerFile: which version of a name is live, and which were before.
type pointer struct {
	Format  int   `json:"format"`
	Version int   `json:"version"`
	Earlier []int `json:"earlier,omitempty"` // the versions that were live before, oldest first

	// Newest is the highest version there had been at the last Prune. It keeps a removed version's number from being
	// used again.
	Newest int `json:"newest,omitempty"`
}

// previous returns the version that the live one replaced, or 0.
func (p pointer) previous() int {
	if len(p.Earlier) == 0 {
		return 0
	}
	return p.Earlier[len(p.Earlier)-1]
}

// promoted returns the pointer with another version live, and the one that it replaces kept for a rollback.
func (p pointer) promoted(version int) pointer {
	if p.Version != 0 && p.Version != version {
		p.Earlier = append(p.Earlier, p.Version)
	}
	p.Version = version
	return p
}

// rolledBack returns the pointer with the previous version live. There must be one.
func (p pointer) rolledBack() pointer {
	p.Version = p.previous()
	p.Earlier = p.Earlier[:len(p.Earlier)-1]
	return p
}

// readPointer reads the pointer in a name's folder. If there is none, the error is [ErrNoLive].
// If it is damaged, the result holds whatever could be decoded.
func readPointer(dir string) (pointer, error) {
	var p pointer
	path := filepath.Join(dir, pointerFile)
	err := jsonfile.Read(path, pointerFormat, &p)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p, fmt.Errorf("%w in %s", ErrNoLive, dir)
	case err != nil:
		return p, err
	case p.Version < 1:
		return p, fmt.Errorf("%s: damaged: it names no version", path)
	}
	return p, nil
}

// writePointer replaces the pointer in a name's folder. The caller must hold the name's lock.
func writePointer(dir string, p pointer) error {
	p.Format = pointerFormat
	return writeState(filepath.Join(dir, pointerFile), p)
}
