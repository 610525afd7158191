package vision_test

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestSizeIsThatOfTheUprightPicture(t *testing.T) {
	const exif = "\xff\xe1\x00\x1eExif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"
	stored := fixture("baseline.jpeg")
	file := slices.Concat(stored[:2], []byte(exif), stored[2:])
	var m vision.Image
	OK(vision.Decode(&m, file))
	if width, height, _ := vision.DecodeSize(file); width != 8 || height != 16 || m.Bounds() != image.Rect(0, 0, 8, 16) {
		t.Errorf("got %d×%d, and decoded %v", width, height, m.Bounds())
	}
	if top, bottom := m.Pix[0], m.Pix[len(m.Pix)-1]; top > 3 || bottom < 252 {
		t.Errorf("the top is %d and the bottom %d: the black left half should be on top", top, bottom)
	}
}

func TestCorruptPNGIsNotMended(t *testing.T) {
	var file bytes.Buffer
	OK((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, image.NewGray(image.Rect(0, 0, 16, 8))))
	file.Bytes()[100] ^= 1 // a pixel
	WantError(t, vision.Decode(new(vision.Image), file.Bytes()), "damaged PNG")
}

func TestBMPWithAlphaOfZeroThroughoutIsOpaque(t *testing.T) {
	header := []uint32{126, 0, 122, 108, 1, 1, 32<<16 | 1, 3, 0, 0, 0, 0, 0, 0xff0000, 0xff00, 0xff, 0xff000000, 29: 0}
	file := append(Must(binary.Append([]byte("BM"), binary.LittleEndian, header)), 3, 2, 1, 0)
	var m vision.Image
	if OK(vision.Decode(&m, file)); !bytes.Equal(m.Pix, []byte{1, 2, 3}) {
		t.Errorf("got %v", m.Pix)
	}
}

func TestNetpbmIsHeldToItsLength(t *testing.T) {
	padding := strings.Repeat("\n", 1<<20) // a bit for each pixel, which only a binary bitmap gets by with
	for _, header := range []string{"P1 8000000 1", "P3 8000000 1 255", "P5 8000000 1 255", "P6 8000000 1 65535"} {
		var m vision.Image
		if WantError(t, vision.Decode(&m, []byte(header+padding)), "cannot hold"); m.Pix != nil {
			t.Errorf("%s got %d bytes for its pixels", header, len(m.Pix))
		}
	}
	OK(vision.Decode(new(vision.Image), []byte("P4 8000 1000"+padding)))
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for file, want := range map[string]string{
		"\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic": "cannot read HEIC images",
		"\x00\x00\x00\x18ftypmif1\x00\x00\x00\x00mif1avif": "cannot read AVIF images",
		"\x00\x00\x00\x18ftypisom\x00\x00\x00\x00isommp41": "not a PNG",
		"P1 is the first patient":                          "not a PNG",
		"P5 1 1 0\n\x00":                                   "its greatest value is 0",
		"P2 1 1 9 10":                                      "a sample is 10",
		"P2 2 1 9 1 -1":                                    "expected a number, found '-'",
		"P6 99999999999999999999 1 255\n":                  "too large",
		"P6 11000 11000 255\n":                             "cannot hold",
	} {
		WantError(t, vision.Decode(new(vision.Image), []byte(file)), want)
	}
}
