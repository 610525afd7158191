package models

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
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

func verifyFile(path, sha string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != sha {
		return wrongChecksum(path)
	}
	return nil
}
