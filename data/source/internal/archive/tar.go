package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/vision"
)

const (
	blockSize = 512 // of a header, and what content is padded to

	// HoldsFolders decides once it has seen either this many images in folders, or this many samples.
	sniffImages = 32
	sniffKeys   = 4096
)

// HoldsFolders reports whether a plain tar begins as one of folders of images does. In a WebDataset shard, by contrast,
// an image lies in no folder, or has other fields beside it: files whose names are the same up to the first dot.
func HoldsFolders(file io.Reader) bool {
	var images []string            // the keys of those in folders
	fields := map[string]int{}     // of each key
	annotated := map[string]bool{} // whether a key has a field that is no image
	archive := tar.NewReader(file)
	for len(images) < sniffImages && len(fields) < sniffKeys {
		h, err := archive.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			break
		}
		if h.Typeflag == tar.TypeDir || isHidden(h.Name) {
			continue
		}
		dir, base := path.Split(clean(h.Name))
		stem, field, _ := strings.Cut(base, ".")
		isImage := vision.HasImageExtension(base)
		if isImage && dir != "" {
			images = append(images, dir+stem)
		}
		if !isImage {
			annotated[dir+stem] = true
		}
		if !isImage || !strings.ContainsAny(field, "0123456789") { // cat.1.jpg and cat.2.jpg are two samples
			fields[dir+stem]++
		}
	}
	total := len(images)
	alone := slices.DeleteFunc(images, func(key string) bool { return fields[key] > 1 || annotated[key] })
	return 2*len(alone) > total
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
