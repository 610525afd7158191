package bucket

// Neighbouring files share an entry of the cache, called a pack, in which they lie end to end. They are fetched several
// at once, and a million images do not make a million entries. A pack's key has the name, size and tag of each of its
// files, so one that is replaced is never read from an older pack.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
	"github.com/gaggle-ml/gaggle/vision"
)

const (
	meanPackFiles   = 64
	maxPackBytes    = 16 << 20 // unless it has one file
	parallelFetches = 8        // for one pack
)

// cutPacks returns where each pack begins, and then the number of objects. A pack stays within a folder. Most ends are
// chosen by a hash of a name, so a file that is added or removed changes only the packs near it.
func cutPacks(objects []remote.Object) []int {
	starts := []int{0}
	size := objects[0].Size
	for i := 1; i < len(objects); i++ {
		o := objects[i]
		size += o.Size
		otherFolder := path.Dir(o.Name) != path.Dir(objects[i-1].Name)
		if otherFolder || size > maxPackBytes || mix.Hash(mix.Text(o.Name))%meanPackFiles == 0 {
			starts = append(starts, i)
			size = o.Size
		}
	}
	return append(starts, len(objects))
}

// appendIdentity appends what tells an object from any other, and from its own earlier contents.
func appendIdentity(b []byte, o remote.Object) []byte {
	b = append(append(b, o.Name...), 0)
	b = append(append(b, o.Tag...), 0)
	return append(strconv.AppendInt(b, o.Size, 10), 0)
}

// CheckRoom returns an error unless the cache can hold some files together. They are read in a random order, so
// nearly each would otherwise cost the fetching of a pack.
func (f *FS) CheckRoom(size int64) error {
	cache, err := f.entries()
	if err != nil || size <= cache.Limit {
		return err
	}
	return fmt.Errorf("%s: %w", f, cache.TooSmall(size, "its images"))
}

// open returns the content of an object, which it fetches with the rest of its pack unless the cache has that.
func (l *listing) open(ctx context.Context, number int) (io.ReadCloser, error) {
	o := l.objects[number]
	if o.Size > maxPackBytes && !vision.HasImageExtension(o.Name) { // it is read once, and maybe only its start
		body, err := remote.Client{}.Open(ctx, remote.Join(l.address, o.Name), "")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", remote.Join(l.address, o.Name), err)
		}
		return body, nil
	}

	next := sort.SearchInts(l.packs, number+1)
	first := l.packs[next-1]
	content := func(pack io.ReaderAt) io.Reader {
		return io.NewSectionReader(pack, sizeOf(l.objects[first:number]), o.Size)
	}

	// The cache's locks cost too much to take for each image. An entry never changes, and stays readable if it is
	// evicted while open, so they are needed only the first time, and once it has gone.
	if path, known := l.paths.Load(first); known {
		if pack, err := os.Open(path.(string)); err == nil {
			return readCloser{content(pack), pack}, nil
		}
	}
	pack, err := l.openPack(ctx, l.objects[first:l.packs[next]])
	if err != nil {
		return nil, err
	}
	l.paths.Store(first, pack.Name())
	return readCloser{content(pack), pack}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

func sizeOf(objects []remote.Object) (size int64) {
	for _, o := range objects {
		size += o.Size
	}
	return size
}

func (l *listing) openPack(ctx context.Context, objects []remote.Object) (*shardcache.File, error) {
	cache, err := l.entries()
	if err != nil {
		return nil, err
	}
	key := []byte("pack " + l.address + "\x00")
	for _, o := range objects {
		key = appendIdentity(key, o)
	}
	request := shardcache.Request{
		Key:    string(key),
		Size:   sizeOf(objects),
		Fill:   func(w io.Writer) error { return l.fetchPack(ctx, w, objects) },
		OnFull: func(int64) error { return nil },
	}
	pack, err := cache.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	if info, err := pack.Stat(); err == nil && info.Size() == request.Size {
		return pack, nil
	}
	if err := pack.Once().Close(); err != nil { // it was cut short in the cache
		return nil, err
	}
	return cache.Open(ctx, request)
}

func (l *listing) fetchPack(ctx context.Context, w io.Writer, objects []remote.Object) error {
	contents := make([][]byte, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, o := range objects {
		group.Go(func() (err error) {
			address := remote.Join(l.address, o.Name)
			contents[i], err = fetch(ctx, address, o)
			if err != nil {
				return fmt.Errorf("%s: %w", address, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, content := range contents {
		if _, err := w.Write(content); err != nil {
			return err
		}
	}
	return nil
}

// fetch returns the content of an object, which must be as it was listed.
func fetch(ctx context.Context, address string, o remote.Object) ([]byte, error) {
	version := ""
	if strings.HasPrefix(o.Tag, `"`) { // it is an ETag, as in S3
		version = o.Tag
	}
	body, err := remote.Client{}.Open(ctx, address, version)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	content, err := io.ReadAll(io.LimitReader(body, o.Size+1))
	if err == nil && int64(len(content)) != o.Size {
		err = errors.New("it has changed on the server since it was listed")
	}
	return content, err
}
