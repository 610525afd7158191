package vision

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"slices"
)

// The parts of a GIF file up to its first frame, as the GIF89a specification names them.
const (
	// The header and the logical screen descriptor, which a global colour table may follow.
	gifScreenFlagsOffset = 10
	gifScreenEnd         = 13

	// An extension is this introducer, a label, and sub-blocks. Each of those is a byte of size and that many
	// bytes of data, and the last is empty.
	gifExtensionIntroducer = 0x21
	gifExtensionHeaderSize = 2

	// The graphic control extension. Offsets count from its introducer.
	gifGraphicControlLabel    = 0xf9
	gifControlFlagsOffset     = 3
	gifTransparentIndexOffset = 6
	gifTransparentColourFlag  = 1 << 0

	// A frame's image descriptor, which a local colour table may follow.
	gifImageFlagsOffset = 9
	gifImageEnd         = 10

	// The flags of both descriptors.
	gifColourTableFlag     = 1 << 7
	gifColourTableSizeMask = 0b111 // for a value of n, the table has 2^(n+1) colours
)

func maxPixelsPerByteGIF([]byte, image.Config) float64 { return maxLZWRatio }

// decodeGIF lays the first frame on the canvas, which may be larger. Like Pillow, it fills the rest with the colour
// at the transparent index, or if there is none, at index 0.
func decodeGIF(dst *Image, file []byte, config image.Config) error {
	src, err := gif.Decode(bytes.NewReader(file))
	if err != nil {
		return err
	}
	frame := src.(*image.Paletted)
	colourTable, transparentIndex := readGIFPalette(file)

	canvas := &image.Paletted{
		Pix:    frame.Pix,
		Stride: config.Width,
		Rect:   image.Rect(0, 0, config.Width, config.Height),
	}
	for rgb := range slices.Chunk(colourTable, 3) {
		canvas.Palette = append(canvas.Palette, color.NRGBA{R: rgb[0], G: rgb[1], B: rgb[2], A: 255})
	}
	if box := frame.Rect; box != canvas.Rect {
		canvas.Pix = bytes.Repeat([]byte{transparentIndex}, config.Width*config.Height)
		for y := range box.Dy() {
			line := frame.Pix[y*frame.Stride:][:box.Dx()]
			copy(canvas.Pix[canvas.PixOffset(box.Min.X, box.Min.Y+y):], line)
		}
	}
	return convert(dst, canvas)
}

// readGIFPalette returns the colour table of the first frame of a valid file, and its transparent index, or 0.
// The decoder's palette will not do: it makes the transparent colour black, where Pillow keeps it.
func readGIFPalette(file []byte) (colourTable []byte, transparentIndex byte) {
	global := gifColourTable(file[gifScreenFlagsOffset], file[gifScreenEnd:])
	rest := file[gifScreenEnd+len(global):]

	for rest[0] == gifExtensionIntroducer {
		label := rest[1]
		if label == gifGraphicControlLabel && rest[gifControlFlagsOffset]&gifTransparentColourFlag != 0 {
			transparentIndex = rest[gifTransparentIndexOffset]
		}
		rest = skipGIFSubBlocks(rest[gifExtensionHeaderSize:])
	}

	if local := gifColourTable(rest[gifImageFlagsOffset], rest[gifImageEnd:]); local != nil {
		return local, transparentIndex
	}
	return global, transparentIndex
}

// gifColourTable returns the table at the start of b, in which each colour takes three bytes. It returns nil if the
// flags of the descriptor before b say that there is none.
func gifColourTable(flags byte, b []byte) []byte {
	if flags&gifColourTableFlag == 0 {
		return nil
	}
	colours := 2 << (flags & gifColourTableSizeMask)
	return b[:3*colours]
}

// skipGIFSubBlocks returns what follows the sub-blocks at the start of b.
func skipGIFSubBlocks(b []byte) []byte {
	for {
		size := int(b[0])
		b = b[1+size:]
		if size == 0 {
			return b
		}
	}
}
