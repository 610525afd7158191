package archive

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
)

const (
	encrypted = 1 // a member's flag

	// A member is taken for a bomb if it is both larger than this, and compressed by more.
	bombBytes = 64 << 20
	bombRatio = 200
)

// IsZip reports whether a regular file begins as a zip does.
func IsZip(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 4)
	_, _ = file.ReadAt(head, 0)
	return string(head) == "PK\x03\x04"
}

// OpenZip is like [OpenTar], for a zip.
func OpenZip(file *io.SectionReader, name string, stamp digestcache.Stamp) (*FS, error) {
	f := newFS(name, stamp)
	return f, f.listZip(file)
}

func (f *FS) listZip(file *io.SectionReader) error {
	z, err := zip.NewReader(file, file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no path is insecure, since nothing is extracted
		return fmt.Errorf("the list of files at its end cannot be read, so it may be truncated: %w", err)
	}
	left := uint64(file.Size())
	for _, m := range z.File {
		if m.CompressedSize64 > left { // in a bomb, many files share the same bytes
			return errors.New("its files overlap, or claim more bytes than it has")
		}
		left -= m.CompressedSize64

		name := strings.ReplaceAll(m.Name, `\`, "/") // as some of Windows's tools write it
		if m.Mode().IsDir() || strings.HasSuffix(name, "/") {
			continue
		}
		if err := checkZipped(m); err != nil && !isHidden(name) {
			return fmt.Errorf("%q %w", name, err)
		}
		open := func() (io.ReadCloser, error) { return unzip(m) }
		if err := f.addFile(name, int64(m.UncompressedSize64), open); err != nil {
			return err
		}
	}
	return nil
}

// checkZipped says why a member cannot be read.
func checkZipped(m *zip.File) error {
	switch {
	case m.Flags&encrypted != 0:
		return errors.New("is encrypted: unpack the archive with its password")
	case m.Mode()&fs.ModeSymlink != 0:
		return errors.New("is a symbolic link: zip the files themselves, without -y")
	case m.Method != zip.Store && m.Method != zip.Deflate:
		return fmt.Errorf("is compressed by method %d, and only deflate is read: unpack the archive", m.Method)
	case m.UncompressedSize64 > max(bombBytes, bombRatio*m.CompressedSize64):
		return fmt.Errorf("would grow from %d bytes to %d, as in a zip bomb: unpack the archive if it is sound",
			m.CompressedSize64, m.UncompressedSize64)
	}
	return nil
}

func unzip(m *zip.File) (io.ReadCloser, error) {
	content, err := m.Open()
	if err != nil {
		return nil, blame(err)
	}
	return unzipped{content}, nil
}

type unzipped struct{ io.ReadCloser }

func (u unzipped) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	return n, blame(err)
}

// blame marks an error as the member's own, such as a wrong checksum, unless it is the disk's.
func blame(err error) error {
	_, ofDisk := errors.AsType[*fs.PathError](err)
	if err == nil || err == io.EOF || ofDisk {
		return err
	}
	return data.Damaged(err)
}
