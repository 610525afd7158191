package main

import (
	"bytes"
	"context"
	"fmt"
	"image/jpeg"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/data"
)

const classes = 3

var labels = []string{"cyan", "magenta", "yellow"}

// bands is a dataset of that many noisy 40×32 colour images. The place and colour of a bright band give the class.
type bands int

func (b bands) Len() int { return int(b) }

func (bands) Read(_ context.Context, row int, dst *data.Example) error {
	const width, height = 40, 32
	dst.Label = row % classes
	dst.Image.Reset(width, height, 3)
	state := uint32(row)*2654435761 + 1
	for i := range dst.Image.Pix {
		state = state*1664525 + 1013904223
		value := byte(state >> 26)
		if y, channel := i/(3*width), i%3; y*classes/height == dst.Label && channel != dst.Label {
			value += 160
		}
		dst.Image.Pix[i] = value
	}
	return nil
}

// writePhotos writes the images as JPEG files, in a subfolder for each class: 60 in photos, and 30 more in later.
func writePhotos() {
	var example data.Example
	for row := range 90 {
		check(bands(90).Read(context.Background(), row, &example))
		var file bytes.Buffer
		check(jpeg.Encode(&file, example.Image.Standard(), &jpeg.Options{Quality: 40}))

		dir := filepath.Join("photos", labels[example.Label])
		if row >= 60 {
			dir = filepath.Join("later", labels[example.Label])
		}
		check(os.MkdirAll(dir, 0o755))
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%02d.jpg", row)), file.Bytes(), 0o644))
	}
}
