// Package source opens a dataset of any kind by its path, URL or name, as the command's --data does.
//
// It holds 7,000 small images of its own, the dataset [Sample], which add 3 MB to a program.
package source

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/data/source/internal/bucket"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
	_ "github.com/gaggle-ml/gaggle/objectstore" // s3://, gs:// and hf://datasets/
)

// Config says how to read a dataset. Settings for other kinds of data are ignored.
type Config struct {
	// Test asks for the validation split, or else the test split, in place of the training one.
	// Data that has no splits is read whole either way.
	Test bool
	// Split names the split to read, whatever Test says, or is [AllSplits].
	Split string

	Shards wds.Config // the cache of shards and other remote files, and the progress of their downloads
	Fields wds.Fields // which fields of a shard's samples, or columns of a table or of Parquet, hold image and label

	ImageKey, LabelKey string // name the arrays of an HDF5 file: see [h5.Config]

	Notice   func(string)   // if set, it is told of downloads, long waits and doubts, one at a time
	Progress func(Progress) // if set, it follows the download of a built-in dataset, a check or a pack
}

// Progress says how far a long task has come.
type Progress struct {
	Task        string // "checking", "packing", or the name of a file that is downloaded
	Done, Total int64
	Bytes       bool // whether those count bytes, and not samples
}

func (c *Config) noticef(format string, args ...any) {
	if c.Notice != nil {
		c.Notice(fmt.Sprintf(format, args...))
	}
}

// withNotice returns a context whose waits are explained to c.Notice, unless the command has a place for those.
// Downloads wait in goroutines of their own, so it makes the calls of c.Notice take turns.
func (c *Config) withNotice(ctx context.Context) context.Context {
	notice := c.Notice
	if notice == nil || poll.HasNotice(ctx) {
		return ctx
	}
	var mu sync.Mutex
	c.Notice = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		notice(text)
	}
	return poll.WithNotice(ctx, c.Notice)
}

func (c *Config) progress(p Progress) {
	if c.Progress != nil {
		c.Progress(p)
	}
}

// A Dataset holds images and their classes. It is a [data.Dataset], and is [data.Sharded].
type Dataset struct {
	name     string
	kind     Kind
	config   Config
	examples data.Dataset[data.Example]
	labels   []string  // nil if the classes have only numbers
	classes  int       // 0 until it is known
	split    string    // empty if the data has none
	splits   []string  // all that it has
	remarks  []string  // what else its summary says, such as what was ignored
	closer   io.Closer // nil if nothing stays open

	bucket *bucket.FS // the folder to read, if that is in an object store

	checking bool          // a table's unsound rows are no error, but are left out
	unsound  []wds.Problem // of those rows

	// The one of these that suits the kind is set. IDX files need only examples.
	files  fileSet
	shards *wds.Dataset
	h5     *h5.Dataset
}

// Open opens the dataset that spec names: see [KindOf]. Close it to end any downloads.
//
// A split is a subfolder, a table's column "split", or a word in the name of a shard, table or Parquet file, in any
// letter case. The usual names are train or training; val, valid or validation; and test or testing. A folder "train"
// that holds pictures itself is a class. Files that a pattern names are all read, unless [Config.Split] picks among
// them.
//
// A table is UTF-8, or UTF-16 with a byte order mark, and commas, semicolons, tabs or bars may part its cells. Empty
// rows, and up to 20 rows above the header, are passed over. A missing file, an empty label or a repeated file is an
// error that names its line. In a folder, a table is found only if it is called metadata, or after a split.
//
// An archive is read as the folder that it holds, below any folders that only wrap it. But a tar whose images have
// other fields beside them, or lie in no folder, is a shard. Tar files beside two or more classes are ignored, unless
// there is an index.json.
//
// In an object store, shards and Parquet files are told by their extensions, and a folder's index must be index.json.
func Open(ctx context.Context, spec string, c Config) (*Dataset, error) {
	ctx = c.withNotice(ctx)
	d, spec, err := locate(ctx, spec, c)
	if err != nil {
		return nil, err
	}
	if err := d.open(ctx, spec); err != nil {
		return nil, err
	}
	return d, nil
}

// locate returns a dataset that knows its kind, and what to open for it: spec, or the folder of a split within it.
func locate(ctx context.Context, spec string, c Config) (d *Dataset, within string, err error) {
	d = &Dataset{name: remote.Redact(spec), config: c}
	if within, err := d.locateInBucket(ctx, spec); d.kind != 0 || err != nil {
		return d, within, err
	}
	d.kind, err = KindOf(spec)
	if d.kind == Folder {
		spec, err = d.enterSplit(spec)
	}
	return d, spec, err
}

func (d *Dataset) open(ctx context.Context, spec string) error {
	open := kinds[d.kind].open
	if d.bucket != nil && (d.kind == Folder || d.kind == Table) {
		open = (*Dataset).openInBucket
	}
	if err := open(d, ctx, spec); err != nil {
		return err
	}
	if err := d.checkSplit(); err != nil {
		_ = d.Close()
		return err
	}
	d.classes = max(d.classes, len(d.labels))
	return nil
}

// pickIDX returns the one of the two splits of IDX files to read.
func (d *Dataset) pickIDX() (idx.Split, error) {
	if d.config.Split == AllSplits {
		return 0, fmt.Errorf("%s has the splits test and train, which cannot be read as one", d)
	}
	_, err := d.pickSplit([]string{"train", "test"})
	if d.split == "test" {
		return idx.Test, err
	}
	return idx.Train, err
}

func (d *Dataset) openIDX(_ context.Context, dir string) error {
	split, err := d.pickIDX()
	if err != nil {
		return err
	}
	files, err := idx.Open(dir, split)
	if err != nil {
		return err
	}
	d.examples = files
	d.classes = files.Classes()
	return nil
}

// String returns the dataset's name: as it was given, less any password, or a built-in dataset's own.
func (d *Dataset) String() string { return d.name }

// Kind returns how the dataset is stored.
func (d *Dataset) Kind() Kind { return d.kind }

// Len returns the number of samples.
func (d *Dataset) Len() int { return d.examples.Len() }

// Read implements [data.Dataset]. Classes have the dataset's own numbers.
func (d *Dataset) Read(ctx context.Context, i int, dst *data.Example) error {
	return d.examples.Read(ctx, i, dst)
}

// Labels returns the names of the classes, or nil if they have only numbers.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Edges implements [data.Sharded]. Data that is not in shards is one shard.
func (d *Dataset) Edges() []int { return data.Edges(d.examples) }

// Prefetch implements [data.Sharded].
func (d *Dataset) Prefetch(now, next []int) error {
	if shards, ok := d.examples.(data.Sharded); ok {
		return shards.Prefetch(now, next)
	}
	return nil
}

// Workers returns how many workers suit a [data.Loader] of this data.
func (d *Dataset) Workers() int {
	if d.kind == Builtin || d.kind == IDX { // small images in memory are quicker to read than to hand over
		return 0
	}
	return runtime.GOMAXPROCS(0)
}

// Close ends any downloads, and closes the files.
func (d *Dataset) Close() error {
	if d.closer == nil {
		return nil
	}
	return d.closer.Close()
}
