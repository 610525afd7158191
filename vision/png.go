package vision

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

const (
	pngSignature = "\x89PNG\r\n\x1a\n"

	// The offsets of some fields of the IHDR chunk, which comes first.
	pngDepthOffset      = 24
	pngColourTypeOffset = 25
	pngInterlaceOffset  = 28

	// maxPNGText bounds a text chunk once it is decompressed, as in Pillow.
	maxPNGText = 1 << 20
)

// pngSamplesPerPixel is indexed by a PNG's colour type.
var pngSamplesPerPixel = map[byte]int{
	0: 1, // greyscale
	2: 3, // truecolour
	3: 1, // indexed-colour
	4: 2, // greyscale with alpha
	6: 4, // truecolour with alpha
}

func decodePNG(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	return decodeWith(png.Decode, dst, file)
}

// A pngChunk is stored as its length, its kind, its data, and a checksum of those two.
type pngChunk struct{ kind, data, checksum []byte }

// pngChunks yields a file's chunks before IEND. If the file ends within one, that is cut short.
func pngChunks(file []byte) iter.Seq[pngChunk] {
	return func(yield func(pngChunk) bool) {
		rest := file[len(pngSignature):]
		take := func(n uint32) (taken []byte) {
			end := min(int(n), len(rest))
			taken, rest = rest[:end], rest[end:]
			return taken
		}
		for len(rest) >= 8 {
			length := binary.BigEndian.Uint32(take(4))
			c := pngChunk{kind: take(4), data: take(length), checksum: take(4)}
			if string(c.kind) == "IEND" || !yield(c) {
				return
			}
		}
	}
}

// rightChecksum returns the checksum that the chunk should have.
func (c pngChunk) rightChecksum() []byte {
	sum := crc32.Update(crc32.ChecksumIEEE(c.kind), crc32.IEEETable, c.data)
	return binary.BigEndian.AppendUint32(nil, sum)
}

func appendPNGChunk(file []byte, kind string, data []byte) []byte {
	c := pngChunk{kind: []byte(kind), data: data}
	return slices.Concat(binary.BigEndian.AppendUint32(file, uint32(len(data))), c.kind, data, c.rightChecksum())
}

// pngLines returns a reader of the decompressed lines, and how many bytes of them the header calls for.
func pngLines(file []byte, config image.Config) (lines io.Reader, size int, err error) {
	type pass struct{ left, top, stepX, stepY int }
	passes := []pass{{0, 0, 1, 1}}
	if file[pngInterlaceOffset] != 0 { // Adam7
		passes = []pass{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
	}
	bitsPerPixel := int(file[pngDepthOffset]) * pngSamplesPerPixel[file[pngColourTypeOffset]]
	for _, p := range passes {
		width := (config.Width - p.left + p.stepX - 1) / p.stepX
		height := (config.Height - p.top + p.stepY - 1) / p.stepY
		if width > 0 {
			size += height * (1 + (width*bitsPerPixel+7)/8) // a line begins with its filter's number
		}
	}

	var compressed bytes.Buffer
	for c := range pngChunks(file) {
		if string(c.kind) == "IDAT" {
			compressed.Write(c.data)
		}
	}
	lines, err = zlib.NewReader(&compressed)
	return lines, size, err
}

func canHoldPNG(file []byte, config image.Config) bool {
	lines, size, err := pngLines(file, config)
	return err == nil && skip(lines, size) == size
}

// mendPNG writes a file again with only its pixels and the chunks that give them meaning. That drops spare data, and
// supplies a missing end.
func mendPNG(file []byte) []byte {
	config, err := png.DecodeConfig(bytes.NewReader(file))
	if err != nil || !canHoldPNG(file, config) {
		return nil
	}
	mended := []byte(pngSignature)
	intact := true
	for c := range pngChunks(file) {
		right := bytes.HasPrefix(c.rightChecksum(), c.checksum)
		switch kind := string(c.kind); kind {
		case "IHDR", "PLTE", "tRNS":
			if !right {
				return nil
			}
			mended = appendPNGChunk(mended, kind, c.data)
		case "IDAT":
			intact = intact && right
		}
	}

	// canHoldPNG has read as much without an error, and writing to memory cannot fail.
	lines, size, _ := pngLines(file, config)
	var pixels bytes.Buffer
	w, _ := zlib.NewWriterLevel(&pixels, zlib.NoCompression)
	_, _ = io.CopyN(w, lines, int64(size))
	_ = w.Close()
	if _, err := lines.Read(make([]byte, 1)); !intact && err != io.EOF { // zlib's own checksum does not vouch either
		return nil
	}
	return appendPNGChunk(appendPNGChunk(mended, "IDAT", pixels.Bytes()), "IEND", nil)
}

// pngMetadata looks both before and after the pixels.
func pngMetadata(file []byte) (exif, xmp []byte) {
	var exifText, xmpText pngChunk
	for c := range pngChunks(file) {
		switch {
		case string(c.kind) == "eXIf":
			exif = c.data
		case imagefile.HasMagic(c.data, "Raw profile type exif\x00"):
			exifText = c
		case imagefile.HasMagic(c.data, "XML:com.adobe.xmp\x00"):
			xmpText = c
		}
	}
	if exif == nil && exifText.data != nil { // as ImageMagick writes it: a name, a length, and lines of hexadecimal
		if words := bytes.Fields(exifText.text()); len(words) > 2 {
			exif, _ = hex.AppendDecode(nil, bytes.Join(words[2:], nil))
		}
	}
	return exif, xmpText.text()
}

// text returns what follows the keyword of a chunk of text, as far as it can be read.
func (c pngChunk) text() []byte {
	_, rest, _ := bytes.Cut(c.data, []byte{0})
	if len(rest) < 2 {
		return nil
	}
	switch string(c.kind) {
	case "zTXt":
		rest = rest[1:] // the method of compression
	case "iTXt":
		compressed := rest[0] != 0
		_, rest, _ = bytes.Cut(rest[2:], []byte{0}) // the language
		_, rest, _ = bytes.Cut(rest, []byte{0})     // the keyword in that language
		if !compressed {
			return rest
		}
	default:
		return rest
	}
	r, err := zlib.NewReader(bytes.NewReader(rest))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, maxPNGText))
	return text
}
