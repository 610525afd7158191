package data

import (
	"crypto/sha256"
	"reflect"
	"strings"
)

// A File identifies an [Example] without decoding its image.
type File struct {
	Digest [16]byte // the first half of the SHA-256 of the image, as it is stored
	Label  int
}

// Digest identifies the sample's file, as [File] does.
func (e *Encoded) Digest() [16]byte {
	sum := sha256.Sum256(e.File)
	return [16]byte(sum[:])
}

// Files identifies the samples of [EncodedOf], as cheaply as that can be done. It is nil where that is.
func Files[T any](d Dataset[T]) Dataset[File] {
	if known, ok := d.(interface{ Files() Dataset[File] }); ok && isOwn(d) {
		return known.Files()
	}
	encoded := EncodedOf(d)
	if encoded == nil {
		return nil
	}
	return Map(encoded, func(src *Encoded, dst *File) error {
		*dst = File{Digest: src.Digest(), Label: src.Label}
		return nil
	})
}

// isOwn reports whether a dataset's type is one of this module's.
func isOwn(d list) bool {
	t := reflect.TypeOf(d)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	module := strings.TrimSuffix(reflect.TypeFor[File]().PkgPath(), "data")
	return strings.HasPrefix(t.PkgPath(), module) && !strings.HasSuffix(t.PkgPath(), "_test")
}

func (s subset[T]) Files() Dataset[File] {
	files := Files(s.of)
	if files == nil {
		return nil
	}
	return subset[File]{files, s.rows}
}

func (s sharded[T]) Files() Dataset[File] { return Files(s.Dataset) }
