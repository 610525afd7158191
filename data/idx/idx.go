// Package idx reads images and labels from IDX files, the format of MNIST and Fashion-MNIST.
package idx

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
)

// A Split is one of the two pairs of files in a folder.
type Split int

// The splits.
const (
	Train Split = iota // train-images-idx3-ubyte and train-labels-idx1-ubyte
	Test               // t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte
)

// A Dataset holds grey images of one size, and their labels, in memory.
type Dataset struct {
	pix           []byte // all images, end to end
	labels        []byte
	width, height int
}

// Open reads a split from a folder, where the files may be gzipped or not. They may also lie in raw/ or
// NAME/raw/ below it, as torchvision leaves them. A file may hold up to 8 GiB.
func Open(dir string, split Split) (*Dataset, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: expected a folder of IDX files", dir)
	}
	return open(os.DirFS(dir), dir, split)
}

// OpenFS is like Open, for the root of a file system.
func OpenFS(fsys fs.FS, split Split) (*Dataset, error) { return open(fsys, ".", split) }

// open reads a split from fsys, whose root is called dir in messages.
func open(fsys fs.FS, dir string, split Split) (*Dataset, error) {
	imageFile, labelFile, err := find(fsys, split)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	labels, _, err := readFile(fsys, labelFile, 1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, labelFile), err)
	}
	pix, shape, err := readFile(fsys, imageFile, 3)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, imageFile), err)
	}
	if shape[0] != len(labels) {
		return nil, fmt.Errorf("%s has %d images, but %s has %d labels",
			filepath.Join(dir, imageFile), shape[0], labelFile, len(labels))
	}
	return &Dataset{pix: pix, labels: labels, height: shape[1], width: shape[2]}, nil
}

// Len returns the number of images, which is at least 1.
func (d *Dataset) Len() int { return len(d.labels) }

// ImageSize returns the size of each image.
func (d *Dataset) ImageSize() (width, height int) { return d.width, d.height }

// Classes returns one more than the greatest label.
func (d *Dataset) Classes() int { return int(slices.Max(d.labels)) + 1 }

// Read implements [data.Dataset].
func (d *Dataset) Read(_ context.Context, i int, dst *data.Example) error {
	if i < 0 || i >= d.Len() {
		return fmt.Errorf("there is no sample %d: they are numbered 0 to %d", i, d.Len()-1)
	}
	dst.Image.Reset(d.width, d.height, 1)
	copy(dst.Image.Pix, d.pix[i*d.width*d.height:])
	dst.Label = int(d.labels[i])
	return nil
}
