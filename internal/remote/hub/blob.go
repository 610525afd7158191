package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A blob is the content of a file, as the Hub describes it.
type blob struct {
	file string
	etag string // the SHA-256 of a large file, or git's SHA-1 of a small one
	size int64  // or remote.UnknownSize
}

// blobOf reads the Hub's reply to a HEAD request. For a large file, that is a redirect with headers of its own.
func blobOf(file string, header http.Header) blob {
	tag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag"))
	b := blob{file: file, etag: strings.Trim(strings.TrimPrefix(tag, "W/"), `"`), size: remote.UnknownSize}
	size := header.Get("X-Linked-Size")
	if size == "" && header.Get("Location") == "" {
		size = header.Get("Content-Length")
	}
	if n, err := strconv.ParseUint(size, 10, 63); err == nil {
		b.size = int64(n)
	}
	return b
}

// store makes sure that the cache holds a blob, and the link to it from the commit's snapshot.
// It takes the Python client's lock, so that processes of either kind fetch a blob once.
func (r *Repo) store(ctx context.Context, b blob) error {
	link := r.snapshot(b.file)
	if exists(link) { // so a cache that is full, and read-only, serves too
		return nil
	}
	path := filepath.Join(r.dir, "blobs", b.etag)
	lockPath := filepath.Join(r.cache, ".locks", filepath.Base(r.dir), b.etag+".lock")
	for _, file := range []string{path, link, lockPath} {
		if err := atomicfile.MkdirAll(filepath.Dir(file)); err != nil {
			return err
		}
	}
	lock := flock.New(lockPath, flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		r.noticef("Waiting for another process to download %s of %s.", b.file, r.name)
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }() // it ends with the process at the latest

	if !exists(path) {
		if err := r.download(ctx, b, path); err != nil {
			return err
		}
	}
	target, err := filepath.Rel(filepath.Dir(link), path)
	if err != nil {
		return err
	}
	if err := os.Symlink(target, link); err != nil && !exists(link) {
		return err
	}
	return nil
}

var errChecksum = errors.New("its checksum is not the one that the Hub gives")

// download puts a blob at path once it is whole and verified. Until then it is beside that, where the next call
// resumes it.
func (r *Repo) download(ctx context.Context, b blob, path string) error {
	partial := path + ".incomplete"
	resumed := exists(partial)
	err := r.complete(ctx, b, partial)
	if resumed && errors.Is(err, errChecksum) { // the bytes from before may have been at fault, and are gone
		err = r.complete(ctx, b, partial)
	}
	if err != nil {
		return err
	}
	if err := atomicfile.Rename(partial, path); err != nil && !exists(path) {
		return err
	}
	return nil
}

// complete adds what a partial file lacks of a blob, and verifies the whole. It removes a file that is wrong.
//
// Some shared file systems ignore locks. So it never appends or truncates, but writes each byte at its own offset:
// two processes then write the same bytes to the same places, even after one has renamed the file.
func (r *Repo) complete(ctx context.Context, b blob, partial string) error {
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if b.size == remote.UnknownSize || size < b.size {
		n, err := r.fetchFrom(ctx, b, size, f)
		if err != nil {
			return err
		}
		size += n
	}
	err = b.verify(io.NewSectionReader(f, 0, size), size)
	if errors.Is(err, errChecksum) {
		return errors.Join(err, os.Remove(partial))
	}
	if err != nil {
		return err
	}
	return f.Sync()
}

// fetchFrom copies a blob from an offset on, and returns how many bytes that was.
func (r *Repo) fetchFrom(ctx context.Context, b blob, offset int64, w io.Writer) (int64, error) {
	body, err := r.client(r.getStall).OpenAt(ctx, r.url(b.file), offset)
	status, answered := errors.AsType[*remote.StatusError](err)
	if answered && status.Code == http.StatusRequestedRangeNotSatisfiable {
		return 0, nil // there is no more
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = body.Close() }()

	var content io.Reader = body
	if b.size != remote.UnknownSize {
		content = io.LimitReader(body, b.size-offset)
	}
	report := func(done int64) {
		if r.Progress != nil {
			r.Progress(b.file, offset+done, b.size)
		}
	}
	return io.Copy(remote.WithProgress(w, report), content)
}

// verify checks some content against the blob's size and checksum. A mirror may have tags of another kind, and then
// only the size is checked.
func (b blob) verify(content io.Reader, size int64) error {
	if b.size != remote.UnknownSize && size != b.size {
		return fmt.Errorf("%w: expected %d bytes, found %d", errChecksum, b.size, size)
	}
	var h hash.Hash
	switch len(b.etag) {
	case 2 * sha256.Size:
		h = sha256.New()
	case 2 * sha1.Size:
		h = sha1.New()
		h.Write(fmt.Appendf(nil, "blob %d\x00", size)) // git's header
	default:
		return nil
	}
	if _, err := io.Copy(h, content); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(h.Sum(nil)), b.etag) {
		return errChecksum
	}
	return nil
}
