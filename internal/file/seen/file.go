// Package seen stores which files a model has been shown, and on which side of the validation split each lies.
//
// A file is known by its content. Earlier versions of Gaggle knew it by its path and size, and split the files by their
// paths, so what they recorded is carried over. Stored models depend on the keys here: they must never change.
package seen

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A Folder is a list of files and their classes: a data.Listing.
type Folder interface {
	Labels() []string
	Class(row int) int
	Path(row int) string
	FileSize(row int) int64
	Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error)
}

// A File is a file's content, and the class that it is filed under.
type File struct {
	Content uint64 // 48 bits
	Class   uint32 // a hash of the name, which is never 0
}

// IsValidation reports whether a file that has no side yet is among the one in five that are kept for validation.
func (f File) IsValidation() bool { return f.Content%5 == 0 }

// Files returns the File of each row. One that cannot be read has its path in the place of its content.
func Files(ctx context.Context, d Folder) ([]File, error) {
	digests, err := d.Digests(ctx, nil)
	if err != nil {
		return nil, err
	}
	var labels []string
	for _, name := range d.Labels() {
		labels = append(labels, classes.Canonical(name))
	}
	files := make([]File, len(digests))
	for row, digest := range digests {
		name := strconv.Itoa(d.Class(row))
		if labels != nil {
			name = labels[d.Class(row)]
		}
		files[row] = File{binary.BigEndian.Uint64(digest[:]) >> 16, uint32(mix.Text(name)) | 1}
		if digest == [16]byte{} {
			files[row].Content = unreadable(d.Path(row))
		}
	}
	return files, nil
}

func unreadable(path string) uint64 { return mix.Text(path) >> 16 }

// A Link ties a file to what earlier versions knew it by.
type Link struct {
	File
	Key        uint64 // of its path and size
	Validation bool   // its path's side
}

// Links returns the Link of each file that can be read.
func Links(d Folder, files []File) []Link {
	links := make([]Link, 0, len(files))
	for row, f := range files {
		path := d.Path(row)
		if f.Content != unreadable(path) {
			links = append(links, Link{f, mix.FileKey(path, d.FileSize(row)), mix.Text(path)%5 == 0})
		}
	}
	return links
}
