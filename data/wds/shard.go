package wds

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	unknown       = -1
	maxZstdWindow = 128 << 20 // as in the zstd command
)

// A shard is a tar file, and what is expected of it.
type shard struct {
	location
	samples int    // or unknown
	size    int64  // as stored; 0 if not known
	md5     string // as stored; empty if not known
	version string // a server's ETag or date, for a shard that no index lists
	fresh   bool   // nothing tells whether a cached copy is still good
}

func (s *shard) failed(err error) error { return fmt.Errorf("shard %s: %w", s.name, err) }

// revalidate learns what tells the present content of an unindexed shard from an earlier one.
func (s *shard) revalidate(ctx context.Context) (err error) {
	if s.kind == web {
		s.version, s.size, err = client.Stat(ctx, s.address)
		s.size = max(s.size, 0)
	}
	s.fresh = s.kind != local && s.version == "" && s.size == 0
	return err
}

// A tally is what a shard turned out to be.
type tally struct {
	samples int
	size    int64
	md5     string
}

// mismatches compares a shard with what is expected of it. What is unknown on either side is not compared.
func (s *shard) mismatches(found tally) (errs []error) {
	if s.size > 0 && found.size != unknown && found.size != s.size {
		errs = append(errs, fmt.Errorf("expected %d bytes, found %d", s.size, found.size))
	}
	if s.samples != unknown && found.samples != unknown && found.samples != s.samples {
		errs = append(errs, fmt.Errorf("expected %d samples, found %d", s.samples, found.samples))
	}
	if s.md5 != "" && found.md5 != "" && found.md5 != s.md5 {
		errs = append(errs, fmt.Errorf("expected the MD5 checksum %.32s, found %s", s.md5, found.md5))
	}
	return errs
}

func (s *shard) verify(found tally) error { return cmp.Or(s.mismatches(found)...) }

// A stream is one reading of a shard from start to end, which measures it as it is stored.
type stream struct {
	ctx      context.Context
	shard    *shard
	src      source
	progress func(shard string, done, total int64)
	hash     hash.Hash // or nil
	done     int64
}

func (s *shard) stream(ctx context.Context, c Config, checksum bool) (*stream, error) {
	src, err := s.open(ctx, s.version)
	if err != nil {
		return nil, err
	}
	st := &stream{ctx: ctx, shard: s, src: src}
	if s.kind != local {
		st.progress = c.Progress
	}
	if checksum {
		st.hash = md5.New()
	}
	return st, nil
}

func (st *stream) Read(p []byte) (int, error) {
	if st.ctx.Err() != nil {
		return 0, context.Cause(st.ctx)
	}
	n, err := st.src.Read(p)
	if st.hash != nil {
		st.hash.Write(p[:n])
	}
	st.done += int64(n)
	if total := max(st.src.size, st.shard.size); st.progress != nil && n > 0 && st.done != total {
		st.progress(st.shard.name, st.done, total)
	}
	return n, err
}

// walk gives visit the shard's archive, and copies it, unpacked, to w. Visit returns the number of samples.
func (st *stream) walk(w io.Writer, visit func(*archive) (int, error)) (tally, error) {
	r, done, err := unpack(st)
	if err != nil {
		return tally{}, err
	}
	defer done()
	a := streamArchive(&tee{r: r, w: w})
	samples, err := visit(a)
	if err != nil {
		return tally{}, err
	}
	if _, err := io.Copy(io.Discard, a); err != nil { // the padding counts, and a compressed file's own checksum follows it
		return tally{}, fmt.Errorf("after the last file: %w", err)
	}
	found := tally{samples: samples, size: st.done}
	if st.hash != nil {
		found.md5 = hex.EncodeToString(st.hash.Sum(nil))
	}
	if st.progress != nil {
		st.progress(st.shard.name, st.done, st.done)
	}
	return found, nil
}

// A tee is like [io.TeeReader], but stays failed: a bufio.Reader reports an error once, and then reads on.
type tee struct {
	r   io.Reader
	w   io.Writer
	err error
}

func (t *tee) Read(p []byte) (n int, err error) {
	if t.err == nil {
		n, t.err = io.TeeReader(t.r, t.w).Read(p)
	}
	return n, t.err
}

// unpack returns the content of a file that is plain, gzip or zstd, and a function to call when that has been read.
func unpack(file io.Reader) (r *bufio.Reader, done func(), err error) {
	r = bufio.NewReader(&tee{r: file, w: io.Discard})
	head, err := r.Peek(blockSize)
	if err != nil && err != io.EOF {
		return nil, nil, err
	}
	switch {
	case isTar(head):
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		z, err := gzip.NewReader(r)
		if err != nil {
			return nil, nil, fmt.Errorf("gunzip: %w", err)
		}
		r = bufio.NewReader(z)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")): // pzstd writes the second
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
		return bufio.NewReader(z), z.Close, nil
	case bytes.HasPrefix(head, []byte("BZh")), bytes.HasPrefix(head, []byte("\xfd7zXZ")):
		return nil, nil, errors.New("bzip2 and xz are not supported: use gzip or zstd")
	}
	return r, func() {}, nil
}

// isTar reports whether a file that begins with head is a plain tar, if only an empty one.
func isTar(head []byte) bool { return isHeader(head) || bytes.Equal(head, zeroBlock[:]) }
