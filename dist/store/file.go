package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/poll"
)

// File is a Store in a folder that all ranks can reach, with a file for each key. Set makes the folder.
// Jobs can use it one after another without its being cleared.
type File struct {
	Dir string
}

// path returns the file of a key. It is named by a hash, since a key may have any length and any characters.
func (f File) path(key string) string {
	return filepath.Join(f.Dir, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

// Set replaces key's file, which is never seen half written.
func (f File) Set(_ context.Context, key string, value []byte) error {
	if err := atomicfile.MkdirAll(f.Dir); err != nil {
		return err
	}
	return atomicfile.WriteBytes(f.path(key), value)
}

// Get waits until key has a file, and returns its content.
func (f File) Get(ctx context.Context, key string) (value []byte, err error) {
	err = poll.Until(ctx, func() (bool, error) {
		content, err := os.ReadFile(f.path(key))
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		value = content
		return true, err
	})
	if err != nil {
		return nil, fmt.Errorf("store in %s: get %q: %w", f.Dir, key, err)
	}
	return value, nil
}
