package vision

import (
	"bytes"
	"compress/lzw"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"
	"io"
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
	gifImageSizeOffset  = 5
	gifImageFlagsOffset = 9
	gifImageEnd         = 10

	// The flags of both descriptors.
	gifColourTableFlag     = 1 << 7
	gifColourTableSizeMask = 0b111 // for a value of n, the table has 2^(n+1) colours
)

// canHoldGIF decompresses the first frame. The canvas around it takes no data, but is held to what LZW could reach.
func canHoldGIF(file []byte, config image.Config) bool {
	const maxLZWRatio = 4096 * 8 / 12 // a code of 12 bits stands for at most 4,096 bytes
	frame := firstGIFFrame(file)
	if len(frame.data) == 0 || config.Width*config.Height > maxLZWRatio*len(file) {
		return false
	}
	var codes bytes.Buffer
	readGIFSubBlocks(&codes, frame.data[1:])
	return skip(lzw.NewReader(&codes, lzw.LSB, int(frame.data[0])), frame.pixels) == frame.pixels
}

// decodeGIF lays the first frame on the canvas, which may be larger. Like Pillow, it fills the rest with the colour
// at the transparent index, or if there is none, at index 0.
func decodeGIF(dst *Image, file []byte, config image.Config) (image.Image, error) {
	src, err := gif.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	frame := src.(*image.Paletted)
	header := firstGIFFrame(file)

	canvas := &image.Paletted{
		Pix:     frame.Pix,
		Stride:  config.Width,
		Rect:    image.Rect(0, 0, config.Width, config.Height),
		Palette: header.palette(),
	}
	if box := frame.Rect; box != canvas.Rect {
		canvas.Pix = bytes.Repeat([]byte{header.transparentIndex}, config.Width*config.Height)
		for y := range box.Dy() {
			line := frame.Pix[y*frame.Stride:][:box.Dx()]
			copy(canvas.Pix[canvas.PixOffset(box.Min.X, box.Min.Y+y):], line)
		}
	}
	return canvas, convert(dst, canvas)
}

// A gifFrame is what a file says of a frame.
type gifFrame struct {
	colourTable      []byte
	transparent      bool
	transparentIndex byte
	pixels           int
	data             []byte // the size of LZW's codes, and then the rest of the file
}

// firstGIFFrame reads a file whose screen descriptor is valid. If the file ends early, the frame has no data.
func firstGIFFrame(file []byte) gifFrame {
	f := gifFrame{colourTable: gifColourTable(file[gifScreenFlagsOffset], file[gifScreenEnd:])}
	rest := file[gifScreenEnd+len(f.colourTable):]

	for len(rest) >= gifImageEnd && rest[0] == gifExtensionIntroducer {
		label := rest[1]
		if label == gifGraphicControlLabel && rest[gifControlFlagsOffset]&gifTransparentColourFlag != 0 {
			f.transparent, f.transparentIndex = true, rest[gifTransparentIndexOffset]
		}
		rest = readGIFSubBlocks(io.Discard, rest[gifExtensionHeaderSize:])
	}
	if len(rest) < gifImageEnd {
		return f
	}

	size := rest[gifImageSizeOffset:]
	f.pixels = int(binary.LittleEndian.Uint16(size)) * int(binary.LittleEndian.Uint16(size[2:]))
	local := gifColourTable(rest[gifImageFlagsOffset], rest[gifImageEnd:])
	if local != nil {
		f.colourTable = local
	}
	f.data = rest[gifImageEnd+len(local):]
	return f
}

// palette keeps the transparent colour, as Pillow does. The decoder's own makes it black.
func (f *gifFrame) palette() color.Palette {
	table := make([]byte, 3*256) // the transparent index may lie beyond the file's table
	copy(table, f.colourTable)
	palette := make(color.Palette, 256)
	for i := range palette {
		c := color.NRGBA{R: table[3*i], G: table[3*i+1], B: table[3*i+2], A: 255}
		if f.transparent && i == int(f.transparentIndex) {
			c.A = 0
		}
		palette[i] = c
	}
	return palette
}

// gifColourTable returns the table at the start of b, in which each colour takes three bytes. It returns nil if the
// flags of the descriptor before b say that there is none.
func gifColourTable(flags byte, b []byte) []byte {
	if flags&gifColourTableFlag == 0 {
		return nil
	}
	colours := 2 << (flags & gifColourTableSizeMask)
	return b[:min(3*colours, len(b))]
}

// readGIFSubBlocks copies the data of the sub-blocks at the start of b to w, and returns what follows them.
func readGIFSubBlocks(w io.Writer, b []byte) []byte {
	for len(b) > 0 && b[0] != 0 {
		end := min(1+int(b[0]), len(b))
		_, _ = w.Write(b[1:end])
		b = b[end:]
	}
	return b[min(1, len(b)):]
}
