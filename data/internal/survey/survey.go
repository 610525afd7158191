// Package survey has what the checks of shards and of other datasets share: it sums up each picture in a few bytes.
package survey

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Picture is what a check learns of a sample.
type Picture struct {
	File  string // what a person would find it by
	Class string // its name, or else its number; empty if it has none
	Hash  uint64 // of its pixels, within this process; 0 if it cannot be read
	Bits  int    // for a file of 16 bits, how many it uses: 8, 10, 12, 14 or 16; otherwise 0
}

var seed = maphash.MakeSeed()

// Measure sets Hash and Bits from a decoded image, which it may change, and from its file, if it has one.
func (p *Picture) Measure(m *vision.Image, file []byte) {
	if imagefile.Has16Bits(file) {
		brightest := max(slices.Max(m.Pix), 1) - 1 // a high byte, which may have been rounded up
		p.Bits = 8 + (bits.Len8(brightest)+1)/2*2
	}
	var h maphash.Hash
	h.SetSeed(seed)
	maphash.WriteComparable(&h, m.Bounds())
	_, _ = h.Write(narrowGrey(m))
	p.Hash = h.Sum64() | 1
}

// narrowGrey returns an image's pixels, with one byte for each if all are grey. Some formats store grey as RGB.
func narrowGrey(m *vision.Image) []byte {
	if m.Channels == 1 {
		return m.Pix
	}
	for rgb := range slices.Chunk(m.Pix, 3) {
		if rgb[0] != rgb[1] || rgb[0] != rgb[2] {
			return m.Pix
		}
	}
	grey := m.Pix[:len(m.Pix)/3]
	for i := range grey {
		grey[i] = m.Pix[3*i]
	}
	return grey
}
