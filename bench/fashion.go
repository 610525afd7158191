package main

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// The values of the argument test of writeFashion.
const (
	trainingSplit = false
	testSplit     = true
)

// writeFashion adds Fashion-MNIST's rows from start up to end to a folder of classes, as PNG files.
func (b *bench) writeFashion(dir string, test bool, start, end int) error {
	d, err := source.Open(b.ctx, peers.FashionMNIST, source.Config{Test: test})
	if err != nil {
		return err
	}
	defer d.Close()

	var e data.Example
	for row := start; row < end; row++ {
		if err := d.Read(b.ctx, row, &e); err != nil {
			return err
		}
		grey := image.NewGray(image.Rect(0, 0, e.Image.Width, e.Image.Height))
		copy(grey.Pix, e.Image.Pix)
		var file bytes.Buffer
		if err := png.Encode(&file, grey); err != nil {
			return err
		}
		class := filepath.Join(dir, strconv.Itoa(e.Label))
		if err := os.MkdirAll(class, 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(class, fmt.Sprintf("%05d.png", row)), file.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return nil
}
