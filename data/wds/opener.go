package wds

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// An openShard is a plain tar file that is open, and the table of its samples.
type openShard struct {
	file interface {
		io.ReaderAt
		io.Closer
	}
	table     *table
	cacheSize int64 // the bytes that it takes in the cache; 0 if it is read in place
}

// An opener opens shards for random access: plain local ones in place, and all others through the cache.
type opener struct {
	config   Config
	cache    *shardcache.Cache
	cacheErr error // why there is no cache folder; it is reported only if a shard needs one

	// The key of an unversioned shard includes the nonce, so that no other opener uses its copy.
	nonce       string
	privateKeys sync.Map // those keys, as a set

	versions sync.Map // of the indexed shards in object stores, by address
}

func newOpener(c Config) *opener {
	o := &opener{config: c, nonce: rand.Text()}
	dir := c.CacheDir
	if dir == "" {
		dir, o.cacheErr = remote.CacheDir()
		dir = filepath.Join(dir, "shards")
	}
	o.cache = &shardcache.Cache{Dir: dir, Limit: cmp.Or(c.CacheSize, DefaultCacheSize), Timeout: client.Stall}
	return o
}

// open opens a shard. The function onFull is as in [shardcache.Request].
//
// A shard's key in the cache holds all that is known of its content, so a changed shard gets a new entry. The keys'
// formats must stay as they are, or the copies that users have would be fetched again.
func (o *opener) open(ctx context.Context, s *shard, onFull func(int64) error) (openShard, error) {
	if s.kind == kindLocal {
		return o.openLocal(ctx, s, onFull)
	}
	s, err := o.withVersion(ctx, s)
	if err != nil {
		return openShard{}, err
	}
	key := fmt.Sprintf("%q %d %q %q", s.address, s.size, s.md5, s.version)
	if s.unversioned {
		key += o.nonce
		o.privateKeys.Store(key, nil)
	}
	return o.openCached(ctx, s, key, onFull)
}

func (o *opener) openLocal(ctx context.Context, s *shard, onFull func(int64) error) (openShard, error) {
	file, info, err := openRegular(s.address)
	if err != nil {
		return openShard{}, err
	}

	head := make([]byte, blockSize)
	n, _ := file.ReadAt(head, 0)
	if !isTar(head[:n]) { // it may be compressed
		file.Close()
		path, err := filepath.Abs(s.address)
		if err != nil {
			return openShard{}, err
		}
		key := fmt.Sprintf("%q %d %d %q", path, info.Size(), info.ModTime().UnixNano(), s.md5)
		return o.openCached(ctx, s, key, onFull)
	}

	t, err := s.scanFile(file, info.Size(), info.Size())
	if err != nil {
		file.Close()
		return openShard{}, err
	}
	return openShard{file: file, table: t}, nil
}

// openCached opens a shard's entry in the cache, and fetches it first if it is missing. An entry that turns out to be
// unlike the shard is fetched once more: it was damaged in the cache, or the shard has changed since.
func (o *opener) openCached(ctx context.Context, s *shard, key string, onFull func(int64) error) (openShard, error) {
	if o.cacheErr != nil {
		return openShard{}, o.cacheErr
	}
	for retried := false; ; retried = true {
		var t *table     // set if this call fetches the shard
		resumed := false // and builds on what an earlier one fetched
		fill := func(w io.Writer) error {
			kept, err := shardcache.Kept(w)
			if err != nil {
				return err
			}
			raw, err := o.openRaw(ctx, s, key, kept, onFull)
			if err != nil {
				return err
			}
			resumed = raw.resumed
			t, err = o.fetch(ctx, s, raw, w)
			return err
		}
		file, err := o.cache.Open(ctx, shardcache.Request{Key: key, Size: s.size, Fill: fill, OnFull: onFull})
		if err != nil && resumed && !retried && !remote.IsInterruption(ctx, err) {
			continue // the bytes from before may have been at fault, and are gone
		}
		if err != nil {
			return openShard{}, err
		}

		info, err := file.Stat()
		if err == nil && t == nil {
			t, err = s.scanFile(file.File, info.Size(), unknown)
		}
		if err == nil {
			return openShard{file: file, table: t, cacheSize: info.Size()}, nil
		}

		closeErr := file.Close()
		removeErr := o.cache.Remove(ctx, key)
		if retried || closeErr != nil || removeErr != nil {
			return openShard{}, fmt.Errorf("the copy in %s: %w", file.Name(), err)
		}
	}
}

// openRaw begins to read a shard for its entry in the cache, of which an interrupted process may have kept the start.
//
// The entry of a compressed shard is unpacked, so it cannot be taken up. Where the cache has room to spare, the
// download of such a shard has an entry of its own until it has been read.
func (o *opener) openRaw(ctx context.Context, s *shard, key string, kept *io.SectionReader,
	onFull func(int64) error) (rawFile, error) {
	if s.kind != kindURL {
		return s.open(ctx, s.version)
	}
	compressed := hasTarSuffix(s.name) && !hasSuffix(s.name, ".tar")
	if !compressed || s.size == 0 || s.size > o.cache.Limit/32 {
		body, err := client.Resume(ctx, s.address, s.version, kept)
		if err != nil {
			return rawFile{}, err
		}
		return rawFile{ReadCloser: body, size: body.Size(), resumed: kept.Size() > 0}, nil
	}

	d := shardcache.Download{Client: client, URL: s.address, Version: s.version, Size: s.size, OnFull: onFull}
	if progress := o.config.Progress; progress != nil {
		d.Progress = func(done int64) { progress(s.name, min(done, s.size-1), s.size) } // it is not yet verified
	}
	file, err := o.cache.Download(ctx, key+" compressed", d)
	if err != nil {
		return rawFile{}, err
	}
	return rawFile{ReadCloser: file.Once(), size: s.size, fetched: true, resumed: file.Resumed}, nil
}

// fetch writes a shard to w, decompressed, and builds its table on the way. It fails if the shard is not as expected.
func (o *opener) fetch(ctx context.Context, s *shard, raw rawFile, w io.Writer) (*table, error) {
	stream := s.newStream(ctx, raw, o.config, s.md5 != "")
	defer stream.close()

	var t *table
	found, err := stream.readAll(w, func(a *archive) (samples int, err error) {
		// Refuse a wrong size before the transfer. If this is not even a tar file, though, scan's error says more.
		if head, _ := a.r.Peek(blockSize); isTar(head) {
			if err := s.verify(shardStats{samples: unknown, size: stream.raw.size}); err != nil {
				return 0, err
			}
		}
		t, err = scan(a, s.samples)
		if err != nil {
			return 0, err
		}
		return len(t.samples), nil
	})
	if err != nil {
		return nil, err
	}
	return t, s.verify(found)
}

// removePrivate removes the copies of unversioned shards, which nothing will ask for again.
func (o *opener) removePrivate() error {
	var errs []error
	for key := range o.privateKeys.Range {
		errs = append(errs, o.cache.Remove(context.Background(), key.(string)))
		o.privateKeys.Delete(key)
	}
	return errors.Join(errs...)
}

// scanFile builds the table of a plain copy of the shard, which has size bytes, and fails if the shard is not as
// expected. The shard's own size, before any decompression, is storedSize, which may be unknown.
func (s *shard) scanFile(file *os.File, size, storedSize int64) (*table, error) {
	if err := s.verify(shardStats{samples: unknown, size: storedSize}); err != nil {
		return nil, err
	}
	t, err := scan(fileArchive(file, size), s.samples)
	if err != nil {
		return nil, err
	}
	return t, s.verify(shardStats{samples: len(t.samples), size: unknown})
}
