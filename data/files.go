package data

import (
	"reflect"
	"strings"
)

// A File identifies an [Example] without decoding its image.
type File struct {
	Digest [16]byte // the first half of the SHA-256 of the image, as it is stored
	Label  int
}

// Files returns the files that a dataset decodes its samples from, in the same order, or nil if it has none.
// Folders and shards have them, and so do subsets of those.
//
// It returns nil for a type from outside this module. One that embeds a dataset has that one's methods, but its own
// Read may give other images.
func Files[T any](d Dataset[T]) Dataset[File] {
	encoded, ok := d.(interface{ Files() Dataset[File] })
	if !ok || !isOwn(d) {
		return nil
	}
	return encoded.Files()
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
