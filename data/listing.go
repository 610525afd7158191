package data

import "context"

// A Listing is a list of image files and their classes, such as a folder or a table has. A model knows such files by
// their content, so that they may be renamed and reordered.
type Listing interface {
	// Len returns the number of files.
	Len() int
	// Labels returns the names of the classes, or nil if they have only numbers.
	Labels() []string
	// Class returns the class of file i.
	Class(i int) int
	// Path returns a name for file i that is the same in a copy of the data.
	Path(i int) string
	// FileSize returns the size of file i, or 0 if that cannot be had without reading it.
	FileSize(i int) int64
	// Digests returns the first half of each file's SHA-256, or zero for one that cannot be read. Only the first call
	// reads the files, and it calls progress unless that is nil.
	Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error)
}

// ListingOf returns the files that a dataset lists, or nil if it lists none.
// As with [EncodedOf], it returns nil for a type from outside this module that merely embeds a folder.
func ListingOf(d Dataset[Example]) Listing {
	if opened, ok := d.(interface{ Listing() Listing }); ok {
		return opened.Listing()
	}
	if files, ok := d.(Listing); ok && isOwn(d) {
		return files
	}
	return nil
}
