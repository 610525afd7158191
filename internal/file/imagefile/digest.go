package imagefile

import (
	"context"
	"crypto/sha256"
)

// Digest returns the first half of a file's SHA-256.
func Digest(file []byte) [16]byte {
	sum := sha256.Sum256(file)
	return [16]byte(sum[:])
}

// An ID identifies a sample without decoding its image.
type ID struct {
	Digest [16]byte
	Label  int
}

// IDs is a data.Dataset[ID].
type IDs interface {
	Len() int
	Read(ctx context.Context, i int, dst *ID) error
}

// CachedIDs returns the IDs of the samples that data.EncodedOf gave, or nil if only reading each file would tell them.
func CachedIDs(encoded any) IDs {
	if cache, ok := encoded.(interface{ CachedIDs() IDs }); ok {
		return cache.CachedIDs()
	}
	return nil
}
