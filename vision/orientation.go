package vision

import (
	"bytes"
	"encoding/binary"
	"image"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// An orientation says how to turn stored pixels upright: they are mirrored, and then transposed.
// The zero value leaves them as they are.
type orientation struct{ mirrorX, mirrorY, transpose bool }

// exifOrientations has the meaning of each value of EXIF's field.
var exifOrientations = map[int]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {mirrorY: true, transpose: true},
	7: {mirrorX: true, mirrorY: true, transpose: true},
	8: {mirrorX: true, transpose: true},
}

// exifPrefix comes before EXIF data in a JPEG, and some programs copy it to other formats.
const exifPrefix = "Exif\x00\x00"

// orientationOf returns the orientation in a file's EXIF data, or else in its XMP packet, as Pillow does.
// What is damaged is ignored.
func orientationOf(file []byte) orientation {
	f := formatOf(file)
	if f == nil || f.metadata == nil {
		return orientation{}
	}
	exif, xmp := f.metadata(file)
	exif = bytes.TrimPrefix(exif, []byte(exifPrefix))
	if field := findTIFFField(exif, tagOrientation); field.count() > 0 {
		return exifOrientations[field.at(0)]
	}
	for _, opening := range []string{`tiff:Orientation="`, `tiff:Orientation>`} { // an attribute, or an element
		if _, value, _ := bytes.Cut(xmp, []byte(opening)); len(value) > 0 {
			return exifOrientations[int(value[0]-'0')]
		}
	}
	return orientation{}
}

// jpegMetadata looks among the segments before the first scan. Each is 0xff, a marker, and a length that counts itself.
func jpegMetadata(file []byte) (exif, xmp []byte) {
	const app1, startOfScan = 0xe1, 0xda
	for b := file[2:]; len(b) >= 4; {
		marker, end := b[1], 2+int(binary.BigEndian.Uint16(b[2:]))
		if b[0] != 0xff || marker == 0xff || marker == 0 { // fill, or stray bytes
			b = b[1:]
			continue
		}
		if marker == startOfScan || end < 4 || end > len(b) {
			break
		}
		switch segment := b[4:end]; {
		case marker == app1 && imagefile.HasMagic(segment, exifPrefix) && exif == nil:
			exif = segment
		case marker == app1 && imagefile.HasMagic(segment, "http://ns.adobe.com/xap/1.0/\x00"):
			xmp = segment
		}
		b = b[end:]
	}
	return exif, xmp
}

// size returns the upright size for a stored one, or the reverse.
func (o orientation) size(width, height int) (int, int) {
	if o.transpose {
		return height, width
	}
	return width, height
}

// storedBox returns where a box of the upright picture lies among the stored pixels, which have the given size.
func (o orientation) storedBox(box image.Rectangle, width, height int) image.Rectangle {
	if o.transpose {
		box = image.Rect(box.Min.Y, box.Min.X, box.Max.Y, box.Max.X)
	}
	if o.mirrorX {
		box.Min.X, box.Max.X = width-box.Max.X, width-box.Min.X
	}
	if o.mirrorY {
		box.Min.Y, box.Max.Y = height-box.Max.Y, height-box.Min.Y
	}
	return box
}

// uprightBox is the reverse of storedBox.
func (o orientation) uprightBox(box image.Rectangle, width, height int) image.Rectangle {
	box = orientation{mirrorX: o.mirrorX, mirrorY: o.mirrorY}.storedBox(box, width, height)
	return orientation{transpose: o.transpose}.storedBox(box, width, height)
}

// storedCopies holds images for turn to read from.
var storedCopies = sync.Pool{New: func() any { return new(Image) }}

// turn makes stored pixels upright.
func (o orientation) turn(m *Image) {
	if o == (orientation{}) {
		return
	}
	stored := storedCopies.Get().(*Image)
	defer storedCopies.Put(stored)
	stored.Reset(m.Width, m.Height, m.Channels)
	copy(stored.Pix, m.Pix)
	m.Width, m.Height = o.size(m.Width, m.Height)

	offset := func(x, y int) int { // in stored.Pix, of an upright pixel
		p := o.storedBox(image.Rect(x, y, x+1, y+1), stored.Width, stored.Height).Min
		return (p.Y*stored.Width + p.X) * m.Channels
	}
	step := offset(1, 0) - offset(0, 0)
	const band = 64 // columns at a time, so that the stored lines which they cross stay in the cache
	for left := 0; left < m.Width; left += band {
		length := min(band, m.Width-left) * m.Channels
		for y := range m.Height {
			line := m.Pix[(y*m.Width+left)*m.Channels:][:length]
			gatherPixels(line, stored.Pix, offset(left, y), step, m.Channels)
		}
	}
}

// gatherPixels fills dst with the pixels of src that begin at offset and lie step bytes apart.
func gatherPixels(dst, src []byte, offset, step, channels int) {
	for i := 0; i < len(dst); i, offset = i+channels, offset+step {
		if channels == 1 {
			dst[i] = src[offset]
		} else {
			*(*[3]byte)(dst[i:]) = [3]byte(src[offset:])
		}
	}
}
