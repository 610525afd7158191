package shardcache

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A Download is a remote file that is kept as it is stored.
type Download struct {
	Client  remote.Client
	URL     string
	Version string // from [remote.Client.Stat], which the server must still have; may be empty
	Size    int64  // 0 if it is not known

	Progress func(done int64)       // may be nil
	OnFull   func(size int64) error // as in Request; nil means to wait for room
}

// Fetch opens a copy of the file that is at a URL now, and returns a key that changes with its content. If progress is
// not nil, it follows any download; the total is 0 if it is unknown.
func (c *Cache) Fetch(ctx context.Context, url string,
	progress func(name string, done, total int64)) (f *File, key string, err error) {
	version, size, err := remote.Client{}.Stat(ctx, url)
	if err != nil {
		return nil, "", err
	}
	size = max(size, 0)
	key = fmt.Sprintf("file %q %d %q", url, size, version)
	if version == "" { // nothing tells whether an earlier copy is current
		key += rand.Text()
	}

	d := Download{URL: url, Version: version, Size: size}
	if progress != nil {
		d.Progress = func(done int64) { progress(remote.Redact(url), done, size) }
	}
	f, err = c.Download(ctx, key, d)
	return f, key, err
}

// Download opens the entry of a key, and fetches it first if it is missing. It takes up an interrupted download.
// The key must change whenever the file does.
func (c *Cache) Download(ctx context.Context, key string, d Download) (*File, error) {
	if d.OnFull == nil {
		d.OnFull = func(int64) error { return nil }
	}
	resumed := true
	fill := func(w io.Writer) error {
		kept, err := Kept(w)
		if err != nil {
			return err
		}
		resumed = kept.Size() > 0
		body, err := d.Client.Resume(ctx, d.URL, d.Version, kept)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		if d.Progress != nil {
			w = remote.WithProgress(w, d.Progress)
		}
		n, err := io.Copy(w, body)
		if err == nil && d.Size > 0 && n != d.Size {
			return fmt.Errorf("expected %d bytes, found %d", d.Size, n)
		}
		return err
	}
	f, err := c.Open(ctx, Request{Key: key, Size: d.Size, Fill: fill, OnFull: d.OnFull})
	if err != nil {
		return nil, err
	}
	f.Resumed = resumed
	return f, nil
}
