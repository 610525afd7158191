package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// A File is one whose content is known in advance. It is served as Name + ".gz", and stored decompressed as Name.
// The size and checksum are those of the decompressed content, since mirrors compress it in different ways.
type File struct {
	Name   string
	Size   int64
	SHA256 string // in lower-case hexadecimal
}

// A Downloader copies files from any of several mirrors into a folder that processes share.
type Downloader struct {
	Mirrors  []string                 // URLs of folders, tried in order
	Stall    time.Duration            // as in Client
	Progress func(f File, done int64) // told how many of f.Size bytes have come; may be nil
}

// Fetch makes sure that dir holds a sound copy of f. The copy appears only when it is whole and verified, and
// processes that ask at the same time download it once.
func (d Downloader) Fetch(ctx context.Context, dir string, f File) error {
	path := filepath.Join(dir, f.Name)
	if f.isAt(path) {
		return nil
	}
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	if f.isAt(path) { // another process fetched it while this one waited for the lock
		return nil
	}

	failures := make([]string, len(d.Mirrors)) // the latest of each mirror
	// At first the next mirror is a better bet than a retry. The second round waits out an outage.
	for _, client := range []Client{{Stall: d.Stall, Tries: 1}, {Stall: d.Stall, Tries: 2}} {
		for i, mirror := range d.Mirrors {
			url := Join(mirror, f.Name+".gz")
			err := d.download(ctx, client, url, path, f)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err == nil {
				return nil
			}
			failures[i] = fmt.Sprintf("%s: %v", Redact(url), err)
		}
	}
	return fmt.Errorf("cannot download %s", strings.Join(failures, "; nor "))
}

// download makes one try at replacing path with the decompressed content of url. The compressed bytes wait beside it,
// so that the next try, or the next process, asks only for the rest.
func (d Downloader) download(ctx context.Context, client Client, url, path string, f File) error {
	partial, err := os.OpenFile(path+".gz.part", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	kept, err := Kept(partial)
	if err == nil {
		err = d.complete(ctx, client, url, path, f, partial, kept)
	}
	partial.Close()
	if !WorthKeeping(ctx, partial.Name(), err) {
		_ = os.Remove(partial.Name())
	}
	return err
}

// complete fetches what partial lacks of a compressed file, and unpacks and verifies the whole on the way.
func (d Downloader) complete(ctx context.Context, client Client, url, path string, f File,
	partial io.Writer, kept *io.SectionReader) error {
	body, err := client.Resume(ctx, url, "", kept)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()

	// No real gzip file nears this limit. It ends a stream of empty blocks, which neither stalls nor gives content.
	content, err := gzip.NewReader(io.TeeReader(io.LimitReader(body, 2*f.Size+1<<20), partial))
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the reply is not a gzip file: %w", err)
	}
	if err != nil {
		return err
	}

	return atomicfile.Write(path, func(w io.Writer) error {
		if d.Progress != nil {
			w = WithProgress(w, func(done int64) { d.Progress(f, done) })
		}
		return f.verify(io.TeeReader(content, w))
	})
}

// isAt reports whether the file at path has f's content.
func (f File) isAt(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return f.verify(file) == nil
}

// verify reads content, up to one byte beyond f.Size, and compares its checksum with f's.
func (f File) verify(content io.Reader) error {
	hash := sha256.New()
	n, err := io.Copy(hash, io.LimitReader(content, f.Size+1))
	if err != nil {
		return fmt.Errorf("after %d of %d bytes: %w", n, f.Size, err)
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.SHA256 {
		return fmt.Errorf("wrong checksum: expected SHA-256 %.12s…, found %.12s…", f.SHA256, sum)
	}
	return nil
}

// WithProgress returns a writer to w that reports the running total of the bytes written through it.
func WithProgress(w io.Writer, report func(done int64)) io.Writer {
	return &progressWriter{w: w, report: report}
}

type progressWriter struct {
	w      io.Writer
	done   int64
	report func(done int64)
}

func (p *progressWriter) Write(b []byte) (int, error) {
	n, err := p.w.Write(b)
	p.done += int64(n)
	p.report(p.done)
	return n, err
}
