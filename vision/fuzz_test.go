package vision

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		holds := true
		if format := formatOf(file); format != nil {
			// Decode checks the size of large pictures only, and those are too slow to decode here.
			c, err := format.decodeConfig(file)
			pixels := float64(c.Width) * float64(c.Height)
			if err == nil && 0 < pixels && pixels < 1<<20 {
				holds = format.canHold(file, c)
			}
			if pixels > 1<<16 {
				return
			}
		}
		var m Image
		if err := Decode(&m, file); err != nil && strings.Contains(err.Error(), "the decoder failed") {
			t.Fatal(err)
		} else if err == nil && m.check() != nil {
			t.Fatal(m.check())
		} else if err == nil && !holds {
			t.Fatal("at a greater size, this file would be refused")
		}
	})
}

// FuzzOrientation reaches the metadata, which FuzzDecode's files lack.
func FuzzOrientation(f *testing.F) {
	const exif = "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00"
	f.Add([]byte(exif))
	f.Add([]byte("\xff\xd8\xff\xe1\x00\x1eExif\x00\x00" + exif))
	f.Add([]byte("RIFF\x00\x00\x00\x00WEBPVP8X\x00\x00\x00\x00EXIF\x16\x00\x00\x00" + exif))
	f.Add(appendPNGChunk([]byte(pngSignature), "eXIf", []byte(exif)))
	f.Add(appendPNGChunk([]byte(pngSignature), "tEXt", fmt.Appendf(nil, "Raw profile type exif\x00exif 22 %x", exif)))
	f.Add(appendPNGChunk([]byte(pngSignature), "iTXt", []byte("XML:com.adobe.xmp\x00\x00\x00\x00\x00tiff:Orientation>8")))
	f.Fuzz(func(t *testing.T, file []byte) {
		o := orientationOf(file)
		m := Image{Width: 3, Height: 2, Channels: 1, Pix: []byte{0, 1, 2, 3, 4, 5}}
		o.turn(&m)
		if corner := o.storedBox(image.Rect(0, 0, 1, 1), 3, 2).Min; int(m.Pix[0]) != 3*corner.Y+corner.X {
			t.Fatalf("%+v puts pixel %d first, and takes it from %v", o, m.Pix[0], corner)
		}
	})
}
