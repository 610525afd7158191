package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/gaggle-ml/gaggle/vision"
)

const (
	blockSize   = 512 // of a header, and what content is padded to
	sniffImages = 32  // how many images HoldsFolders looks at
)

// HoldsFolders reports whether a stream begins as a plain tar of folders of images does. In a WebDataset shard, by
// contrast, each image has a neighbour of the same name that is no image, or lies in no folder.
func HoldsFolders(r io.Reader) bool {
	var images []string         // the keys of those in folders
	others := map[string]bool{} // and of all that are not images
	archive := tar.NewReader(r)
	for len(images) < sniffImages && len(others) < 100*sniffImages {
		h, err := archive.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			break
		}
		dir, base := path.Split(clean(h.Name))
		stem, _, _ := strings.Cut(base, ".")
		switch {
		case h.Typeflag == tar.TypeDir || isHidden(h.Name):
		case !vision.HasImageExtension(base):
			others[dir+stem] = true
		case dir != "":
			images = append(images, dir+stem)
		default:
			others[stem] = true
		}
	}
	alone := 0
	for _, key := range images {
		if !others[key] {
			alone++
		}
	}
	return 2*alone > len(images)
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
