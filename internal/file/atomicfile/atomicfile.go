// Package atomicfile makes files and folders appear whole or not at all, even after a kill or a power cut.
//
// Each is written under a temporary name in the same folder, synced, and renamed. A writer that is killed leaves its
// temporary behind, and the next [Lock] or [TryLock] of the folder removes it.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// tempPrefix begins the name of anything that is being written or removed.
const tempPrefix = ".partial-"

// tempPath returns an unused path in the same folder as path, and so on the same file system.
func tempPath(path string) string { return filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()) }

// Write replaces path with what write produces. Whatever fails, path holds either all of that or what it held before.
func Write(path string, write func(io.Writer) error) error {
	temp := tempPath(path)
	err := create(temp, write)
	if err == nil {
		err = Rename(temp, path)
	}
	if err == nil {
		return nil
	}

	_ = os.Remove(temp)
	if cause, ok := errors.AsType[*fs.PathError](err); ok && cause.Path == temp {
		return fmt.Errorf("write %s: %w", path, cause.Err) // the temporary name would mean nothing to the user
	}
	return err
}

// create writes a new file, and syncs and closes it.
func create(path string, write func(io.Writer) error) (err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() {
		closeErr := f.Close()
		if err == nil {
			err = closeErr
		}
	}()

	w := bufio.NewWriter(f)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Sync()
}

// WriteBytes replaces path with data.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteDir makes a new folder at path, with the files that fill writes in dir.
// Fill must write them through this package, since WriteDir itself does not sync them.
func WriteDir(path string, fill func(dir string) error) error {
	temp := tempPath(path)
	if err := os.Mkdir(temp, 0o777); err != nil {
		return err
	}
	err := fill(temp)
	if err == nil {
		err = Rename(temp, path)
	}
	if err != nil {
		_ = os.RemoveAll(temp)
	}
	return err
}

// Rename renames a file or folder within its parent, and syncs the parent so that the change survives a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// MkdirAll is like [os.MkdirAll], but syncs the parent of each folder that it makes, so that it survives a power cut.
func MkdirAll(dir string) error {
	dir = filepath.Clean(dir)
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

// syncDir flushes a folder's entries to disk, where the system can.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = f.Sync()
	if errors.Is(err, errors.ErrUnsupported) { // as on some network file systems
		err = nil
	}
	closeErr := f.Close()
	return errors.Join(err, closeErr)
}

// removeTemporaries removes what killed writers left in dir. Only the holder of dir's lock may call it.
func removeTemporaries(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), tempPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

// RemoveAll removes a folder. It renames the folder first, so that no reader finds it half removed.
// If the process is killed meanwhile, the next Lock of the parent finishes the job.
func RemoveAll(dir string) error {
	temp := filepath.Join(filepath.Dir(dir), tempPrefix+"removed-"+filepath.Base(dir))
	if err := Rename(dir, temp); err != nil {
		return err
	}
	return os.RemoveAll(temp)
}
