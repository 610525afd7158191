package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/source/internal/table"
	"github.com/gaggle-ml/gaggle/vision"
)

const (
	blockSize = 512 // of a header, and what content is padded to

	// HoldsFolders judges the images once it has seen either this many images in folders, or this many samples.
	sniffImages = 32
	sniffKeys   = 4096
)

// HoldsFolders reports whether a plain tar is one of folders of images, or of images and their table. In a WebDataset
// shard, by contrast, an image has other fields beside it: files whose names are the same up to the first dot. Or else
// it lies in no folder, and has no label.
func HoldsFolders(file io.Reader) bool {
	var nested, flat []string      // the keys of the images in folders, and of the others
	fields := map[string]int{}     // of each key
	annotated := map[string]bool{} // whether a key has a field that is no image
	hasTable := false
	archive := tar.NewReader(file)
	for name := range fileNames(archive) {
		dir, base := path.Split(name)
		stem, field, _ := strings.Cut(base, ".")
		isImage := vision.HasImageExtension(base)
		switch {
		case !isImage:
			annotated[dir+stem] = true
			hasTable = hasTable || isTopTable(name)
		case dir == "":
			flat = append(flat, stem)
		default:
			nested = append(nested, dir+stem)
		}
		if !isImage || !strings.ContainsAny(field, "0123456789") { // cat.1.jpg and cat.2.jpg are two samples
			fields[dir+stem]++
		}
		if len(nested) == sniffImages || len(fields) == sniffKeys {
			break
		}
	}

	mostlyAlone := func(keys []string) bool {
		alone := slices.DeleteFunc(keys, func(key string) bool { return fields[key] > 1 || annotated[key] })
		return 2*len(alone) > len(keys)
	}
	if mostlyAlone(nested) {
		return true
	}
	return mostlyAlone(flat) && (hasTable || reachesTable(archive))
}

// reachesTable reports whether the rest of a tar has a table. One often comes last.
func reachesTable(archive *tar.Reader) bool {
	for name := range fileNames(archive) {
		if isTopTable(name) {
			return true
		}
	}
	return false
}

func isTopTable(name string) bool {
	return !strings.Contains(name, "/") && slices.Contains(table.Extensions, strings.ToLower(path.Ext(name)))
}

// fileNames yields the paths of a tar's remaining files, but for hidden ones, up to any damage.
func fileNames(archive *tar.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			h, err := archive.Next()
			if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
				return
			}
			if h.Typeflag != tar.TypeDir && !isHidden(h.Name) && !yield(clean(h.Name)) {
				return
			}
		}
	}
}

// OpenTar lists a plain tar. It has a name for messages, and a stamp from which its files get theirs.
func OpenTar(file *io.SectionReader, name string, stamp digestcache.Stamp) (*FS, error) {
	f := newFS(name, stamp)
	return f, f.listTar(file)
}

func (f *FS) listTar(file *io.SectionReader) error {
	archive := tar.NewReader(file)
	last, end := "", int64(0) // the latest member, and where its content ends
	for {
		h, err := archive.Next()
		offset, _ := file.Seek(0, io.SeekCurrent) // the reader has no buffer
		switch {
		case err == io.EOF && offset-end >= blockSize: // it has read the zeros that mark the end
			return nil
		case err == io.EOF || err == io.ErrUnexpectedEOF:
			return fmt.Errorf("it is truncated, in or after %q", last)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // no path is insecure, since nothing is extracted
			return fmt.Errorf("after %q: %w", last, err)
		}
		if err := f.addTarred(h, file, offset); err != nil {
			return err
		}
		last, end = h.Name, offset+h.Size
	}
}

// addTarred adds a member whose content lies at an offset.
func (f *FS) addTarred(h *tar.Header, file io.ReaderAt, offset int64) error {
	size := h.Size
	open := func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, offset, size)), nil }
	switch {
	case isHidden(h.Name) && h.Typeflag != tar.TypeDir: // it is only counted
		return f.addFile(h.Name, size, open)
	case h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.size"]+h.PAXRecords["GNU.sparse.major"] != "":
		return fmt.Errorf("%q is stored as a sparse file: make the archive without --sparse", h.Name)
	case h.Typeflag == tar.TypeSymlink:
		return fmt.Errorf("%q is a symbolic link: make the archive with tar -h, which stores the files", h.Name)
	case h.Typeflag == tar.TypeLink:
		target := f.members[clean(h.Linkname)]
		if target == nil || target.IsDir() {
			return fmt.Errorf("%q is a link to %q, which is no earlier file", h.Name, h.Linkname)
		}
		return f.addFile(h.Name, target.size, target.open)
	case h.Typeflag == tar.TypeReg:
		return f.addFile(h.Name, size, open)
	}
	return nil
}
