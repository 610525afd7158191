package source

import (
	"bytes"
	"context"
	"hash"
	"io"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A fileSet is a dataset that lists image files. It may also be [data.Sharded] and an [io.Closer], and have a method
// "Digest() string" that identifies what the names and sizes of its files do not.
type fileSet interface {
	data.Dataset[data.Example]
	data.Listing
	// FullPath returns what a person would find file i by.
	FullPath(i int) string
	// ReadFile replaces the contents of dst with the bytes of file i.
	ReadFile(ctx context.Context, i int, dst *bytes.Buffer) error
}

// useFiles makes a list of files the dataset's samples.
func (d *Dataset) useFiles(files fileSet) {
	d.files = files
	d.examples = files
	d.labels = files.Labels()
	d.closer, _ = files.(io.Closer)
	if d.labels == nil {
		for row := range files.Len() {
			d.classes = max(d.classes, files.Class(row)+1)
		}
	}
}

// Listing returns the dataset's files, or nil if it lists none: see [data.ListingOf].
func (d *Dataset) Listing() data.Listing { return d.files }

// hashFiles hashes the names, sizes and classes of the first files. A folder's names say their classes, so an
// archive of it, or a table that agrees with it, has its hash.
func (d *Dataset) hashFiles(h hash.Hash, rows int) {
	if whole, ok := d.files.(interface{ Digest() string }); ok {
		_, _ = io.WriteString(h, whole.Digest())
	}
	for row := range d.First(rows) {
		writeUint64(h, mix.FileKey(d.files.Path(row), d.files.FileSize(row)))
		top, _, _ := strings.Cut(d.files.Path(row), "/")
		if d.kind != Folder && (d.labels == nil || d.labels[d.files.Class(row)] != top) {
			writeUint64(h, uint64(d.files.Class(row)))
		}
	}
}
