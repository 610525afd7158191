package parquet

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/source/internal/parquet/internal/columns"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// maxInMemory is the size of the largest row group that is unpacked into memory. Tests lower it.
var maxInMemory int64 = 16 << 20

var errTooLarge = errors.New("too large for memory")

// A rowGroup is a run of a file's rows that can be read only from its start.
type rowGroup struct {
	*file
	number int // in the file
	first  int // row, in the file
}

func (g rowGroup) rows() int { return g.Rows(g.number) }

// size returns about how many bytes the group takes when it is unpacked, if the footer is right.
func (g rowGroup) size() int64 {
	return min(max(g.Size(g.number, g.image), 0), 1<<40) + int64(g.rows())*entrySize
}

// An unpacked row group has its images or their paths end to end, and then an entry for each row.
type unpacked struct {
	block  *memory.Block    // has the content, or else
	cached *shardcache.File // does
	held   int64            // bytes of memory

	content io.ReaderAt
	entries int64 // their offset
}

// An entry says where a row's value lies. It is stored as these two numbers and a byte.
type entry struct {
	offset, size int64
	kind         byte
}

const entrySize = 17

// The kinds of entry.
const (
	holdsNothing = iota
	holdsImage
	holdsPath
)

// unpack reads the group's images into memory, or if they are too many finds or puts them in the cache.
func (g rowGroup) unpack(ctx context.Context, cache *shardcache.Cache, onFull func(int64) error) (unpacked, error) {
	entries := int64(g.rows()) * entrySize
	if size := g.size(); size <= maxInMemory {
		block, err := newBlock(size)
		if err != nil {
			return unpacked{}, err
		}
		b := limitedBuffer(block.Bytes()[:0])
		err = g.writeTo(ctx, &b)
		if held := int64(len(b)); !errors.Is(err, errTooLarge) {
			return unpacked{block: block, held: held, content: bytes.NewReader(b), entries: held - entries}, err
		}
		block.Free()
	}

	cached, err := cache.Open(ctx, shardcache.Request{
		Key:    fmt.Sprintf("row group %d of %q in %s %x", g.number, g.image.Name, g.stored.Key, g.Checksum),
		Size:   g.size(),
		Fill:   func(w io.Writer) error { return g.writeTo(ctx, w) },
		OnFull: onFull,
	})
	if err != nil {
		return unpacked{}, err
	}
	size, err := cached.Seek(0, io.SeekEnd)
	if err != nil {
		return unpacked{}, errors.Join(err, cached.Close())
	}
	return unpacked{cached: cached, content: cached, entries: size - entries}, nil
}

// free gives up the group's memory, or its place in the cache.
func (u *unpacked) free() {
	if u.cached != nil {
		_ = u.cached.Close() // it was only read
	}
	if u.block != nil {
		u.block.Free()
	}
}

// newBlock returns memory for a row group. All but a small one's lies outside the heap, where row groups that have been
// read would pile up until the next collection. Pages of it that are never written cost nothing.
func newBlock(size int64) (*memory.Block, error) {
	if size > minWeight {
		size = max(size, memory.Large)
	}
	return memory.Map("a row group", int(size+3)/4)
}

// A limitedBuffer holds up to maxInMemory bytes.
type limitedBuffer []byte

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if int64(len(*b)+len(p)) > maxInMemory {
		return 0, errTooLarge
	}
	*b = append(*b, p...)
	return len(p), nil
}

// writeTo writes the group in its unpacked form.
func (g rowGroup) writeTo(ctx context.Context, to io.Writer) error {
	w := bufio.NewWriterSize(to, int(min(g.size(), 256<<10)))
	var values []entry
	var written int64
	read := func(c columns.Column, kind byte) ([]int64, error) {
		return g.Read(g.number, c, func(r io.Reader, size int64) (int64, error) {
			values = append(values, entry{written, size, kind})
			written += size
			_, err := io.CopyN(w, r, size)
			return int64(len(values) - 1), cmp.Or(err, ctx.Err())
		})
	}

	rows, err := read(g.image, holdsImage)
	if err == nil && g.path != nil && slices.Contains(rows, columns.Null) {
		var paths []int64
		paths, err = read(*g.path, holdsPath)
		for i, path := range paths {
			if rows[i] == columns.Null {
				rows[i] = path
			}
		}
	}
	for _, value := range rows {
		var e entry
		if value != columns.Null {
			e = values[value]
		}
		b := binary.LittleEndian.AppendUint64(w.AvailableBuffer(), uint64(e.offset))
		b = binary.LittleEndian.AppendUint64(b, uint64(e.size))
		_, _ = w.Write(append(b, e.kind)) // Flush reports any failure
	}

	// Only what is wrong with the file's content is damage.
	if failure := cmp.Or(context.Cause(ctx), w.Flush()); failure != nil {
		return failure
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); err == nil || unreadable {
		return err
	}
	return data.Damaged(err)
}

// appendImage appends to dst the image of a row, which is counted from the start of the group.
func (g rowGroup) appendImage(dst []byte, from *unpacked, row int) ([]byte, error) {
	b, err := from.appendAt(dst, from.entries+int64(row)*entrySize, entrySize)
	if err != nil {
		return dst, err
	}
	dst, b = b[:len(dst)], b[len(dst):]
	e := entry{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:])), b[16]}
	if e.kind == holdsNothing {
		return dst, data.Damaged(errors.New("the row has no image"))
	}
	if e.size < 0 || e.size > from.entries {
		return dst, errors.New("its copy in the cache is damaged")
	}
	if b, err = from.appendAt(dst, e.offset, e.size); err != nil || e.kind == holdsImage {
		return b, err
	}
	b, err = g.appendFile(dst, string(b[len(dst):]))
	if err != nil {
		return dst, data.Damaged(fmt.Errorf("the row has only a path: %v", err))
	}
	return b, nil
}

func (u *unpacked) appendAt(dst []byte, offset, size int64) ([]byte, error) {
	all := slices.Grow(dst, int(size))[:len(dst)+int(size)]
	_, err := u.content.ReadAt(all[len(dst):], offset)
	return all, err
}

// appendFile appends to dst the image at a path, which starts at the file's folder.
func (f *file) appendFile(dst []byte, path string) ([]byte, error) {
	if remote.IsURL(f.name) || remote.IsURL(path) { // a file from elsewhere is not trusted to name others
		return nil, errors.New("paths are followed only from one local file to another")
	}
	path = disk.Join(filepath.Dir(f.name), path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > columns.MaxValueSize {
		return nil, fmt.Errorf("%s is not a file of up to %d MiB", path, columns.MaxValueSize>>20)
	}
	image, err := os.ReadFile(path)
	return append(dst, image...), err
}
