// Package h5 reads images and labels from two arrays of an HDF5 file.
package h5

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

// A Config says which of a file's arrays to read.
//
// The usual names of images are images, image, x, X and data, and those of labels are labels, label, y, Y and targets.
// Within a split they are spelled as train_x, x_train or train/x. Training tries the plain names first. Test tries the
// split test, then val, and then the plain names. Labels are sought only in the images' own group and split.
type Config struct {
	ImageKey string // empty means the first present of the usual names, such as images, x_train or train/images
	LabelKey string // empty means the usual name that goes with the images' key
	Test     bool   // prefer the usual names of a test or validation split, and do not take those of a training split
	Split    string // if set, only the usual names of this split are taken, such as x_val for "val"
}

// A Dataset holds the labels in memory, and reads each image when it is asked for.
type Dataset struct {
	file     *hdf5.File
	images   *imageReader
	labelKey string
	labels   []int32
	edges    []int // as Edges returns them
}

// Open opens a file's images and labels.
//
// Images are N×H×W, N×H×W×C or N×C×H×W, where C is 1, 3 or 4, or N×D where D is a square. They are booleans,
// integers from 0 to 255, or floats from 0 to 1 or 255, as most of the first images that are not black suggest.
// Labels are whole numbers, N or N×1, or one-hot rows, N×K.
//
// A fourth channel is ignored. An image may take 256 MiB, and a label must be below 2²⁰. Decoded, all of them may take
// 2,048 times the file's size and 64 MiB more, which only rows that were never written can exceed.
//
// Decoded chunks are cached: those of 24 runs of rows that share their chunks, but at least 256 MiB and at most 4 GiB.
// So runs of over 256 MiB are decoded again and again, which is very slow.
func Open(path string, c Config) (*Dataset, error) {
	file, err := hdf5.Open(path)
	if err != nil {
		return nil, err
	}
	d := &Dataset{file: file}
	if err := d.load(path, c); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return d, nil
}

// load finds the two arrays in d.file, whose path is for messages. It reads the labels, and prepares to read images.
func (d *Dataset) load(path string, c Config) error {
	pixels, err := d.openArray("image", c.ImageKey, imageKeys(c))
	if err != nil {
		return err
	}
	d.images, err = newImageReader(array{pixels, path})
	if err != nil {
		return err
	}

	if err := d.images.checkWritten(); err != nil {
		return err
	}

	labels, err := d.openArray("label", c.LabelKey, labelKeys(pixels.Key()))
	if err != nil {
		return err
	}
	d.labels, err = readLabels(array{labels, path}, d.images.array)
	if err != nil {
		return err
	}
	d.labelKey = labels.Key()

	d.planShards()
	return d.images.findWhite()
}

// openArray opens the array with a key or, if that is empty, the first present of the usual ones. Its role is "image"
// or "label".
func (d *Dataset) openArray(role, key string, usual []string) (*hdf5.Array, error) {
	if key != "" {
		return d.file.Array(key)
	}
	a, err := d.file.Array(usual...)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = d.file.Array(usual[0]) // for an error that does not recite every name
		return nil, fmt.Errorf("%w; none has another usual name, so name the key of the %ss with --%[2]s-key", err, role)
	}
	return a, err
}

// The bounds of the file's cache of decoded chunks, in bytes. Tests lower them.
var minCache, maxCache = 256 << 20, 4 << 30

// planShards sizes the file's cache of decoded chunks, and sets d.edges.
//
// To read one row of a compressed array, all the rows of its chunk must be decoded. If chunks are single rows, or the
// whole array fits in the cache, any order is as cheap as any other, and the dataset is one shard. Otherwise the rows
// of each chunk are a shard, so that a loader draws from only a few chunks at a time, which the cache can hold.
func (d *Dataset) planShards() {
	const shardsInUse = 24 // the lanes of a data.Order, and some that are moving on to their next shard
	chunkRows := min(d.images.RowsPerChunk(), d.Len())
	rowBytes := d.images.rowBytes

	cache := minCache
	if chunkRows > 1 {
		shardBytes := min(chunkRows*rowBytes, maxCache/shardsInUse)
		cache = max(cache, shardBytes*shardsInUse)
	}
	d.file.SetCacheSize(cache)

	shardRows := chunkRows
	allFit := d.Len() <= cache/rowBytes*3/4 // chunks that overhang the array take space too
	if chunkRows == 1 || allFit {
		shardRows = d.Len()
	}
	for edge := 0; edge < d.Len(); edge += shardRows {
		d.edges = append(d.edges, edge)
	}
	d.edges = append(d.edges, d.Len())
}

// Len returns the number of images, which is at least 1.
func (d *Dataset) Len() int { return len(d.labels) }

// Keys returns the keys of the two arrays.
func (d *Dataset) Keys() (image, label string) { return d.images.Key(), d.labelKey }

// Class returns the label of image i.
func (d *Dataset) Class(i int) int { return int(d.labels[i]) }

// Classes returns one more than the greatest label.
func (d *Dataset) Classes() int { return int(slices.Max(d.labels)) + 1 }

// Read implements [data.Dataset]. An image with a value out of range, or in a corrupt chunk, is [data.ErrDamaged].
func (d *Dataset) Read(_ context.Context, i int, dst *data.Example) error {
	if i < 0 || i >= d.Len() {
		return fmt.Errorf("there is no sample %d: they are numbered 0 to %d", i, d.Len()-1)
	}
	dst.Label = d.Class(i)
	return d.images.read(&dst.Image, i)
}

// Edges implements [data.Sharded]. There is one shard, unless the images are compressed in chunks of several rows
// and are too many to keep decoded: a full shuffle would then decode a chunk for every row.
func (d *Dataset) Edges() []int { return d.edges }

// Prefetch implements [data.Sharded], and does nothing.
func (d *Dataset) Prefetch(_, _ []int) error { return nil }

// Close closes the file.
func (d *Dataset) Close() error { return d.file.Close() }
