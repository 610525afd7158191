package tune

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
)

// maxPackage bounds the bytes of the files in a rayPackage, before compression.
const maxPackage = 100 << 20

// A rayPackage is a folder as it was when the search began, zipped for Ray, so that all trials run the same code.
type rayPackage struct {
	mu   sync.Mutex // one trial uploads it while the others wait
	name string     // made from a hash of zip
	zip  []byte
}

// packFolder packs dir, without the search's own folder.
func packFolder(dir, searchDir string) (*rayPackage, error) {
	searchInfo, _ := os.Stat(searchDir) // if there is none, nil is the same file as no other
	var packed bytes.Buffer
	if err := zipFolder(&packed, os.DirFS(dir), searchInfo); err != nil {
		return nil, fmt.Errorf("packing the folder %s for Ray: %w", dir, err)
	}
	name := fmt.Sprintf("_ray_pkg_%.16x.zip", sha256.Sum256(packed.Bytes()))
	return &rayPackage{name: name, zip: packed.Bytes()}, nil
}

// zipFolder writes the regular files of a folder as a zip archive. It leaves out the subfolder skip and what
// Ray ignores, and follows links to files but not to folders.
func zipFolder(w io.Writer, folder fs.FS, skip fs.FileInfo) error {
	archive := zip.NewWriter(w)
	ignored := defaultIgnores()
	var size int64
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == ".":
			return ignored.read(folder, path)
		case ignored.has(path, entry.IsDir()):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := fs.Stat(folder, path)
		switch {
		case errors.Is(err, fs.ErrNotExist): // a broken link
			return nil
		case err != nil:
			return err
		case entry.IsDir() && os.SameFile(info, skip):
			return fs.SkipDir
		case entry.IsDir():
			return ignored.read(folder, path)
		case !info.Mode().IsRegular():
			return nil
		}
		size += info.Size()
		if size > maxPackage {
			return fmt.Errorf("it passes the limit of %d MiB at %s, which .rayignore can leave out", maxPackage>>20, path)
		}
		return zipFile(archive, folder, path, info.Mode())
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// zipFile adds a file to an archive. It gives it no time, so that the same files make a package of the same name.
func zipFile(archive *zip.Writer, folder fs.FS, path string, mode fs.FileMode) error {
	content, err := fs.ReadFile(folder, path)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: path, Method: zip.Deflate}
	header.SetMode(mode)
	file, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return err
}

// send uploads the package if Ray lacks it, and returns its URI. Each job asks, since Ray drops one that lies unused.
func (p *rayPackage) send(ctx context.Context, api *rayAPI) (uri string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := "/api/packages/gcs/" + p.name
	err = api.call(ctx, "GET", path, nil, nil)
	if isNotFound(err) {
		err = api.call(ctx, "PUT", path, p.zip, nil)
	}
	return "gcs://" + p.name, err
}
