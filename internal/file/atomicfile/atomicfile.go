// Package atomicfile makes files and folders appear whole or not at all: write aside, sync, rename.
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

const asidePrefix = ".partial-"

func aside(path string) string { return filepath.Join(filepath.Dir(path), asidePrefix+rand.Text()) }

// Write replaces path with what write produces. If anything fails, path is as it was.
func Write(path string, write func(io.Writer) error) error {
	temp := aside(path)
	err := create(temp, write)
	if err == nil {
		err = Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		if cause, ok := errors.AsType[*fs.PathError](err); ok && cause.Path == temp {
			return fmt.Errorf("write %s: %w", path, cause.Err)
		}
	}
	return err
}

func create(path string, write func(io.Writer) error) (err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := f.Close(); err == nil {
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

// WriteDir makes a new folder at path, with the files that fill writes through this package.
func WriteDir(path string, fill func(dir string) error) error {
	temp := aside(path)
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

// Rename moves a file within its folder, so that the move outlasts a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// MkdirAll makes a folder and its parents, so that they outlast a power cut.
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
	return errors.Join(err, f.Close())
}

// sweep removes what killed writers left in dir.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), asidePrefix) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

// RemoveAll removes a folder, which is never seen in part. The next Lock of its parent finishes what a kill cuts short.
func RemoveAll(dir string) error {
	aside := filepath.Join(filepath.Dir(dir), asidePrefix+"removed-"+filepath.Base(dir))
	if err := Rename(dir, aside); err != nil {
		return err
	}
	return os.RemoveAll(aside)
}
