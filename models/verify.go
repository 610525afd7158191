package models

import (
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/sha"
)

// Verify checks a model folder's files against their checksums, as [Load] does, but holds none of them in memory.
func Verify(dir string) error {
	stored, err := readManifest(dir)
	if err != nil {
		return err
	}
	err = verifyFile(filepath.Join(dir, weightsFile), stored.SHA256)
	next := filepath.Join(dir, nextWeightsFile) // where a save that was cut short leaves them
	if err != nil && verifyFile(next, stored.SHA256) != nil {
		return err
	}
	if stored.Graph == "" {
		return nil
	}
	return verifyFile(filepath.Join(dir, stored.graphFile()), stored.Graph)
}

func verifyFile(path, want string) error {
	sum, err := sha.OfFile(path)
	if err == nil && sum != want {
		return wrongChecksum(path)
	}
	return err
}
