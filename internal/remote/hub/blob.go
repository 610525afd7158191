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
	"io/fs"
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
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }() // it ends with the process at the latest

	if !exists(path) {
		if err := r.download(ctx, b, path); err != nil {
			return err
		}
	}
	if exists(link) { // another process made it while this one waited, or it dangled until now
		return nil
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) { // one that dangles still
		return err
	}
	return os.Symlink(filepath.Join("..", "..", "blobs", b.etag), link)
}

var errChecksum = errors.New("its checksum is not the one that the Hub gives")

// download puts a blob at path once it is whole and verified. Until then it is beside that, where the next call
// resumes it.
func (r *Repo) download(ctx context.Context, b blob, path string) error {
	partial := path + ".incomplete"
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	have, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}

	err = r.complete(ctx, b, f, have)
	status, _ := errors.AsType[*remote.StatusError](err)
	beyondEnd := status != nil && status.Code == http.StatusRequestedRangeNotSatisfiable
	if have > 0 && (beyondEnd || errors.Is(err, errChecksum)) { // the bytes from before may be at fault
		if err := f.Truncate(0); err != nil {
			return err
		}
		err = r.complete(ctx, b, f, 0)
	}
	if errors.Is(err, errChecksum) {
		return errors.Join(err, os.Remove(partial))
	}
	if err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return atomicfile.Rename(partial, path)
}

// complete appends what a file lacks of a blob after the bytes that it has, and verifies the whole.
func (r *Repo) complete(ctx context.Context, b blob, f *os.File, have int64) error {
	if have < b.size || b.size == remote.UnknownSize {
		client := remote.Client{Stall: r.getStall, Token: r.token}
		body, err := client.OpenAt(ctx, r.url(b.file), have)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()

		var content io.Reader = body
		if b.size != remote.UnknownSize {
			content = io.LimitReader(body, b.size-have+1) // enough to show that it is too long
		}
		report := func(done int64) {
			if r.Progress != nil {
				r.Progress(b.file, have+done, b.size)
			}
		}
		n, err := io.Copy(remote.WithProgress(f, report), content)
		if err != nil {
			return err
		}
		have += n
	}
	return b.verify(io.NewSectionReader(f, 0, have), have)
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
