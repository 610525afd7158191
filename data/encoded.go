package data

import (
	"reflect"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// An Encoded is an [Example] whose image has not been decoded.
type Encoded struct {
	File  []byte // the content of an image file, such as a JPEG
	Label int
}

// EncodedOf returns a dataset's samples before their images are decoded, in the same order, or nil if it stores pixels.
// A [Loader] reads these where it can, so as to decode no more of an image than its crop needs.
//
// It returns nil for a type from outside this module. One that embeds a dataset has that one's methods, but its own
// Read may give other images.
func EncodedOf[T any](d Dataset[T]) Dataset[Encoded] {
	stored, ok := d.(interface{ Encoded() Dataset[Encoded] })
	if !ok || !isOwn(d) {
		return nil
	}
	return stored.Encoded()
}

// isOwn reports whether a dataset's type is one of this module's.
func isOwn(d list) bool {
	t := reflect.TypeOf(d)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	module := strings.TrimSuffix(reflect.TypeFor[Encoded]().PkgPath(), "data")
	return strings.HasPrefix(t.PkgPath(), module) && !strings.HasSuffix(t.PkgPath(), "_test")
}

func (s subset[T]) CachedIDs() imagefile.IDs {
	ids := imagefile.CachedIDs(s.of)
	if ids == nil {
		return nil
	}
	return subset[imagefile.ID]{ids, s.rows}
}

func (s subset[T]) Encoded() Dataset[Encoded] {
	encoded := EncodedOf(s.of)
	if encoded == nil {
		return nil
	}
	return subset[Encoded]{encoded, s.rows}
}

func (s sharded[T]) Encoded() Dataset[Encoded] { return EncodedOf(s.Dataset) }
