package testkit

import (
	"bytes"
	"image/jpeg"
	"math/rand/v2"
	"slices"

	"github.com/gaggle-ml/gaggle/vision"
)

// Noise returns an image of random pixels, which are the same for each size.
func Noise(width, height, channels int) *vision.Image {
	var m vision.Image
	m.Reset(width, height, channels)
	Must(rand.NewChaCha8([32]byte{}).Read(m.Pix))
	return &m
}

// JPEG returns an image as a file of high quality.
func JPEG(m *vision.Image) []byte {
	var file bytes.Buffer
	OK(jpeg.Encode(&file, m.Standard(), &jpeg.Options{Quality: 92}))
	return file.Bytes()
}

// Oriented returns a JPEG file with EXIF data that holds only an orientation, from 1 to 8.
func Oriented(file []byte, orientation int) []byte {
	const (
		header  = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01" // a directory of one field
		field   = "\x01\x12\x00\x03\x00\x00\x00\x01\x00"                        // up to the low byte of its value
		padding = 6
	)
	return slices.Concat(file[:2], []byte(header+field), []byte{byte(orientation)}, make([]byte, padding), file[2:])
}
