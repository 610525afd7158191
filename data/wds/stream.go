package wds

import (
	"bufio"
	"bytes"
	"compress/bzip2"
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

const maxZstdWindow = 128 << 20 // as in the zstd command

// The first bytes of compressed files.
var (
	gzipMagic  = []byte("\x1f\x8b")
	zstdMagic  = []byte("\x28\xb5\x2f\xfd")
	pzstdMagic = []byte("\x50\x2a\x4d\x18") // a skippable zstd frame, with which pzstd begins
	bzip2Magic = []byte("BZh")
	xzMagic    = []byte("\xfd7zXZ")
)

// A shardStream is one reading of a shard from start to end. It counts and hashes the bytes as they are stored.
type shardStream struct {
	ctx      context.Context
	shard    *shard
	raw      rawFile
	progress func(shard string, done, total int64) // as in Config; nil for a local shard
	hash     hash.Hash                             // nil if no checksum is wanted
	done     int64                                 // bytes read from raw
}

// openStream begins to read the shard. The caller must close the stream.
func (s *shard) openStream(ctx context.Context, c Config, checksum bool) (*shardStream, error) {
	raw, err := s.open(ctx, s.version)
	if err != nil {
		return nil, err
	}
	return s.newStream(ctx, raw, c, checksum), nil
}

func (s *shard) newStream(ctx context.Context, raw rawFile, c Config, checksum bool) *shardStream {
	stream := &shardStream{ctx: ctx, shard: s, raw: raw}
	if s.kind != kindLocal {
		stream.progress = c.Progress
	}
	if checksum {
		stream.hash = md5.New()
	}
	return stream
}

func (s *shardStream) close() { s.raw.Close() }

// Read reads the stored bytes.
func (s *shardStream) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	n, err := s.raw.Read(p)
	if s.hash != nil {
		s.hash.Write(p[:n])
	}
	s.done += int64(n)

	// Only readAll reports that done equals total, once the shard has come whole.
	total := max(s.raw.size, s.shard.size)
	if s.progress != nil && n > 0 && s.done != total && !s.raw.fetched {
		s.progress(s.shard.name, s.done, total)
	}
	return n, err
}

// readAll reads the whole shard, and copies it to w, decompressed. On the way, visit reads it as an archive, and
// returns the number of its samples.
func (s *shardStream) readAll(w io.Writer, visit func(*archive) (samples int, err error)) (shardStats, error) {
	plain, release, err := decompress(s)
	if err != nil {
		return shardStats{}, err
	}
	defer release()

	a := streamArchive(&stickyReader{r: io.TeeReader(plain, w)})
	samples, err := visit(a)
	if err != nil {
		return shardStats{}, err
	}
	// The padding counts towards the size and the MD5, and a compressed file's own checksum follows it.
	if _, err := io.Copy(io.Discard, a); err != nil {
		return shardStats{}, fmt.Errorf("after the last file: %w", err)
	}

	found := shardStats{samples: samples, size: s.done}
	if s.hash != nil {
		found.md5 = hex.EncodeToString(s.hash.Sum(nil))
	}
	if s.progress != nil {
		s.progress(s.shard.name, s.done, s.done)
	}
	return found, nil
}

// A stickyReader repeats its first error for ever. It goes under a bufio.Reader, which reports an error once and then
// reads on, so that an error that a Peek has swallowed is not lost.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

// decompress returns the content of a file that is plain, gzip, zstd or bzip2, as its first bytes tell.
// The caller must call release when it has finished reading.
func decompress(file io.Reader) (content *bufio.Reader, release func(), err error) {
	r := bufio.NewReader(&stickyReader{r: file})
	head, err := r.Peek(blockSize)
	if err != nil && err != io.EOF {
		return nil, nil, err
	}

	switch {
	case isTar(head): // tested first, since a member's name could begin like any magic number
	case bytes.HasPrefix(head, gzipMagic):
		z, err := gzip.NewReader(r)
		if err != nil {
			return nil, nil, fmt.Errorf("gunzip: %w", err)
		}
		return bufio.NewReader(z), func() {}, nil
	case bytes.HasPrefix(head, zstdMagic), bytes.HasPrefix(head, pzstdMagic):
		z, err := zstd.NewReader(r,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(maxZstdWindow),
			zstd.WithDecoderMaxMemory(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
		return bufio.NewReader(z), z.Close, nil
	case bytes.HasPrefix(head, bzip2Magic):
		return bufio.NewReader(bzip2.NewReader(r)), func() {}, nil
	case bytes.HasPrefix(head, xzMagic):
		return nil, nil, errors.New("xz is not supported: use gzip, zstd or bzip2")
	}
	return r, func() {}, nil
}
