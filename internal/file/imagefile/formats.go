package imagefile

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// foreignFormats are known only so that they can be named.
var foreignFormats = []struct {
	name       string
	extensions []string
	matches    func(head []byte) bool
}{
	{name: "AVIF", extensions: []string{"avif"}, matches: brand("avif", "avis")},
	{name: "HEIC", extensions: []string{"heic", "heif", "hif"}, matches: brand("heic", "heix", "hevc", "mif1", "msf1")},
	{name: "JPEG XL", extensions: []string{"jxl"}, matches: Magic("\xff\x0a", "\x00\x00\x00\x0cJXL ")},
	{name: "JPEG 2000", extensions: []string{"jp2", "j2k"}, matches: Magic("\xff\x4f\xff\x51", "\x00\x00\x00\x0cjP  ")},
	{name: "BigTIFF", extensions: []string{"btf"}, matches: Magic("II+\x00", "MM\x00+")},
	{name: "OpenEXR", extensions: []string{"exr"}, matches: Magic("v/1\x01")},
	{name: "Photoshop", extensions: []string{"psd"}, matches: Magic("8BPS")},
	{name: "SVG", extensions: []string{"svg"}, matches: Magic("<svg")},
	{name: "DICOM", extensions: []string{"dcm", "dicom"}, matches: Magic(strings.Repeat("?", 128) + "DICM")},
}

// ForeignFormat names the format, such as "HEIC" or "AVIF", of a file that vision.IsImage has refused. It goes by how
// the file begins, or else by its name. It returns "" if the file is not an image at all.
func ForeignFormat(name string, head []byte) string {
	for _, f := range foreignFormats {
		if f.matches(head) {
			return f.name
		}
	}
	for _, f := range foreignFormats {
		if slices.Contains(f.extensions, ExtensionOf(name)) {
			return f.name
		}
	}
	return ""
}

// ExtensionOf returns the extension of a file's name in lower case, without the dot.
func ExtensionOf(name string) string { return strings.ToLower(strings.TrimPrefix(path.Ext(name), ".")) }

// Magic matches the files that begin with one of the patterns, in which ? stands for any byte.
func Magic(patterns ...string) func(head []byte) bool {
	return func(head []byte) bool {
		for _, pattern := range patterns { // a closure for slices.ContainsFunc would be allocated for each image
			if HasMagic(head, pattern) {
				return true
			}
		}
		return false
	}
}

// HasMagic reports whether head begins with a pattern, as for [Magic].
func HasMagic(head []byte, pattern string) bool {
	if len(head) < len(pattern) {
		return false
	}
	for i := range len(pattern) {
		if pattern[i] != '?' && pattern[i] != head[i] {
			return false
		}
	}
	return true
}

// brand matches the ISO base media files whose first box lists one of the brands, as its major or its first few others.
func brand(brands ...string) func(head []byte) bool {
	const start, end = 8, 32
	return func(head []byte) bool {
		listed := func(b string) bool { return bytes.Contains(head[start:min(end, len(head))], []byte(b)) }
		return HasMagic(head, "????ftyp") && slices.ContainsFunc(brands, listed)
	}
}
