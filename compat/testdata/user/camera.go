package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
)

// onItsSide is a JPEG's segment of EXIF data, with the orientation 6.
const onItsSide = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01" +
	"\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"

// writeCamera writes 18 files that the release read wrongly: JPEG files on their side, and transparent PNG files.
// Two of them lack their last bytes, so it could not read those at all.
func writeCamera() {
	var example data.Example
	for row := range 18 {
		check(bands(18).Read(context.Background(), row, &example))
		var b bytes.Buffer
		var name string
		var file []byte
		if row%2 == 0 {
			check(jpeg.Encode(&b, example.Image.Standard(), &jpeg.Options{Quality: 40}))
			name, file = "%02d.jpg", slices.Concat(b.Bytes()[:2], []byte(onItsSide), b.Bytes()[2:])
		} else {
			check(png.Encode(&b, translucent(example.Image.Standard())))
			name, file = "%02d.png", b.Bytes()
		}
		if row == 4 || row == 5 {
			file = file[:len(file)-2]
		}

		dir := filepath.Join("camera", labels[example.Label])
		check(os.MkdirAll(dir, 0o755))
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf(name, row)), file, 0o644))
	}
}

// translucent returns a narrow strip of an image, each of whose pixels has another alpha.
func translucent(m image.Image) image.Image {
	strip := image.NewNRGBA(image.Rect(0, 0, 4, m.Bounds().Dy()))
	draw.Draw(strip, strip.Rect, m, image.Point{}, draw.Src)
	for i := 3; i < len(strip.Pix); i += 4 {
		strip.Pix[i] = byte(i)
	}
	return strip
}
