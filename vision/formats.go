package vision

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// A format is a decoder, with what brings it into line with Pillow. The image package's own list of formats
// is not used, since any import of the program can add to it.
type format struct {
	name   string
	magic  []string // ? stands for any byte
	config func(io.Reader) (image.Config, error)
	read   func(dst *Image, file []byte, c image.Config) error
	// densest returns the most pixels that a byte of the file can stand for.
	// It exposes a false size before the decoder allocates for it.
	densest func(file []byte, c image.Config) float64
}

var formats = []format{
	{"JPEG", []string{"\xff\xd8\xff"}, jpeg.DecodeConfig, readJPEG, densestJPEG},
	{"PNG", []string{"\x89PNG\r\n\x1a\n"}, png.DecodeConfig, plain(png.Decode), densestPNG},
	{"WebP", []string{"RIFF????WEBPVP8"}, webp.DecodeConfig, readWebP, densestWebP},
	{"BMP", []string{"BM?????????????\x00\x00\x00"}, bmp.DecodeConfig, plain(bmp.Decode), densestBMP},
	{"GIF", []string{"GIF87a", "GIF89a"}, gif.DecodeConfig, readGIF, densestGIF},
	{"TIFF", []string{"II*\x00", "MM\x00*"}, tiff.DecodeConfig, readTIFF, densestTIFF},
}

func formatOf(head []byte) *format {
	begins := func(magic string) bool {
		for i := range len(magic) {
			if i == len(head) || magic[i] != '?' && magic[i] != head[i] {
				return false
			}
		}
		return true
	}
	for i := range formats {
		if slices.ContainsFunc(formats[i].magic, begins) {
			return &formats[i]
		}
	}
	return nil
}

func plain(decode func(io.Reader) (image.Image, error)) func(*Image, []byte, image.Config) error {
	return func(dst *Image, file []byte, _ image.Config) error {
		src, err := decode(bytes.NewReader(file))
		if err != nil {
			return err
		}
		return convert(dst, src)
	}
}

// The most bytes that one byte can expand to.
const (
	deflateRatio = 1032
	lzwRatio     = 4096 * 8 / 12.
)

func densestJPEG([]byte, image.Config) float64 { return 8 * 64 } // a block takes at least a bit

func densestPNG(file []byte, _ image.Config) float64 {
	depth, samples := file[24], [8]byte{0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[file[25]%8]
	return deflateRatio * 8 / float64(depth*samples)
}

func densestWebP(file []byte, _ image.Config) float64 {
	for rest := file[12:]; len(rest) >= 8 && string(rest[:4]) != "VP8L"; {
		if string(rest[:4]) == "VP8 " {
			return 8 * 16 * 16 // a block's modes take over a bit
		}
		size := int64(binary.LittleEndian.Uint32(rest[4:]))
		rest = rest[min(8+size+size%2, int64(len(rest))):]
	}
	return math.Inf(1) // a lossless picture of one colour takes no bits at all
}

func densestGIF([]byte, image.Config) float64 { return lzwRatio }

func densestBMP(file []byte, _ image.Config) float64 { return 8 / float64(file[28]) }

func readWebP(dst *Image, file []byte, _ image.Config) error {
	if size := 8 + int64(binary.LittleEndian.Uint32(file[4:])); size > int64(len(file)) {
		return fmt.Errorf("expected %d bytes, found %d", size, len(file))
	}
	if string(file[12:16]) == "VP8X" && file[20]&2 != 0 {
		return unsupported("it is animated")
	}
	src, err := webp.Decode(bytes.NewReader(file))
	if err != nil {
		return err
	}
	switch src := src.(type) {
	case *image.YCbCr:
		return fromVP8(dst, src)
	case *image.NYCbCrA:
		return fromVP8(dst, &src.YCbCr)
	}
	return convert(dst, src)
}

// readGIF lays the first frame on the canvas, which Pillow fills with the transparent index, or else the first.
func readGIF(dst *Image, file []byte, c image.Config) error {
	src, err := gif.Decode(bytes.NewReader(file))
	if err != nil {
		return err
	}
	frame := src.(*image.Paletted)
	colours, background := gifPalette(file)
	canvas := &image.Paletted{Pix: frame.Pix, Stride: c.Width, Rect: image.Rect(0, 0, c.Width, c.Height)}
	for rgb := range slices.Chunk(colours, 3) {
		canvas.Palette = append(canvas.Palette, color.NRGBA{rgb[0], rgb[1], rgb[2], 255})
	}
	if box := frame.Rect; box != canvas.Rect {
		canvas.Pix = bytes.Repeat([]byte{background}, c.Width*c.Height)
		for y := range box.Dy() {
			copy(canvas.Pix[canvas.PixOffset(box.Min.X, box.Min.Y+y):], frame.Pix[y*frame.Stride:][:box.Dx()])
		}
	}
	return convert(dst, canvas)
}

// gifPalette returns the colours of the first frame of a valid file, and its transparent index, or 0.
// The decoder paints that colour black, and Pillow keeps it.
func gifPalette(file []byte) (colours []byte, transparent byte) {
	table := func(flags byte, rest []byte) []byte {
		if flags&0x80 == 0 {
			return rest
		}
		colours = rest[:6<<(flags&7)]
		return rest[len(colours):]
	}
	const extension, graphicControl = 0x21, 0xf9
	rest := table(file[10], file[13:])
	for rest[0] == extension {
		if rest[1] == graphicControl && rest[3]&1 != 0 {
			transparent = rest[6]
		}
		for rest = rest[2:]; rest[0] != 0; {
			rest = rest[1+int(rest[0]):]
		}
		rest = rest[1:]
	}
	table(rest[9], rest[10:])
	return colours, transparent
}
