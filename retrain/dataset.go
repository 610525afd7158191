package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// A dataset is what a night needs of its data. Package source's has these methods, and documents them.
// Importing that would link every format into each program.
type dataset interface {
	data.Dataset[data.Example]
	fmt.Stringer
	Labels() []string
	CountClasses(context.Context) (int, error)
	Listing() data.Listing
	First(n int) iter.Seq[int]
	Digest(ctx context.Context, rows int) (string, error)
	Workers() int
}

// asDataset gives any data those methods. It returns nil for nil.
func asDataset(d data.Dataset[data.Example]) dataset {
	if full, ok := d.(dataset); ok || d == nil {
		return full
	}
	return plainData{d}
}

// plainData is a folder, or a program's own dataset.
type plainData struct{ data.Dataset[data.Example] }

func (d plainData) String() string { return "the data" }

func (d plainData) Labels() []string { return data.Labels(d.Dataset) }

func (d plainData) Encoded() data.Dataset[data.Encoded] { return data.EncodedOf(d.Dataset) }

func (d plainData) ClassesOf() data.Dataset[int] { return data.ClassesOf(d.Dataset) }

func (d plainData) Edges() []int { return data.Edges(d.Dataset) }

func (d plainData) Prefetch(now, next []int) error {
	if shards, ok := d.Dataset.(data.Sharded); ok {
		return shards.Prefetch(now, next)
	}
	return nil
}

func (d plainData) Listing() data.Listing { return data.ListingOf(d.Dataset) }

func (d plainData) Workers() int { return runtime.GOMAXPROCS(0) }

func (d plainData) First(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for row := range min(n, d.Len()) {
			if !yield(row) {
				return
			}
		}
	}
}

// CountClasses reads each sample's class, unless the classes have names.
func (d plainData) CountClasses(ctx context.Context) (int, error) {
	if labels := d.Labels(); labels != nil {
		return len(labels), nil
	}
	classOf := d.ClassesOf()
	count := 0
	for row := range d.Len() {
		var class int
		err := cmp.Or(ctx.Err(), classOf.Read(ctx, row, &class))
		if errors.Is(err, data.ErrDamaged) {
			continue // training reports it, or skips it
		}
		if err != nil {
			return 0, err
		}
		count = max(count, class+1)
	}
	return count, classes.CheckCount(d, count, d.Len())
}

// Digest covers the paths and sizes of a folder's files, or else some samples from all over the rows.
func (d plainData) Digest(ctx context.Context, rows int) (string, error) {
	const samples = 256
	h := sha256.New()
	if files := d.Listing(); files != nil {
		for row := range rows {
			h.Write(fmt.Appendf(nil, "%q %d\n", files.Path(row), files.FileSize(row)))
		}
		return fmt.Sprintf("%x", h.Sum(nil)[:16]), nil
	}
	var e data.Example
	for row := 0; row < rows; row += 1 + rows/samples {
		err := d.Read(ctx, row, &e)
		if errors.Is(err, data.ErrDamaged) {
			continue
		}
		if err != nil {
			return "", err
		}
		h.Write(e.Image.Pix)
		h.Write(fmt.Appendln(nil, e.Label))
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16]), nil
}
