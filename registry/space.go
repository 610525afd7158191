package registry

// This file keeps a registry manageable on a full disk, where even its few bytes of state cannot be replaced.

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// reserveFile lies in a name's folder, and holds only room for the pointer and the holds to be replaced.
const (
	reserveFile = ".reserve"
	reserveSize = 16 << 10
)

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// writeState replaces a file in a name's folder, and spends the reserve if it must.
// The caller must hold the name's lock.
func writeState(path string, v any) error {
	dir := filepath.Dir(path)
	defer keepReserve(dir)
	err := writeJSON(path, v)
	if isFull(err) && os.Remove(filepath.Join(dir, reserveFile)) == nil {
		err = writeJSON(path, v)
	}
	return err
}

// keepReserve makes the reserve in a name's folder, if it is missing and there is room.
func keepReserve(dir string) {
	path := filepath.Join(dir, reserveFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	filler := make([]byte, reserveSize)
	_, _ = rand.Read(filler) // since a file system may compress zeros away
	_ = atomicfile.WriteBytes(path, filler)
}

// makingRoom calls write until the disk has room for it. After each try, it empties one of some versions that are about
// to be removed. Their folders stay, with all that identifies them, so a kill frees no number and loses no rollback.
func (r Registry) makingRoom(name string, obsolete []int, write func() error) error {
	err := write()
	for _, version := range obsolete {
		if !isFull(err) {
			break
		}
		dir := r.Path(name, version)
		files, _ := os.ReadDir(dir) // whatever stays is reported when the version is removed
		for _, f := range files {
			if f.Name() != manifestFile && f.Name() != verdictFile {
				_ = os.Remove(filepath.Join(dir, f.Name()))
			}
		}
		err = write()
	}
	return err
}
