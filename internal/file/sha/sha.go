// Package sha computes SHA-256 checksums, in hexadecimal, without holding the content in memory.
package sha

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
)

// Of returns the checksum of all that is left in r.
func Of(r io.Reader) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// OfFile returns the checksum of a file.
func OfFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return Of(f)
}
