package vp8l_test

import (
	"bytes"
	"os"
	"testing"

	decoder "golang.org/x/image/vp8l"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision/internal/vp8l"
)

// FuzzHolds checks that Holds refuses nothing that the decoder takes.
func FuzzHolds(f *testing.F) {
	const chunkStart = 20
	for _, path := range []string{"../../testdata/lossless.webp", "testdata/groups.webp"} {
		f.Add(Must(os.ReadFile(path))[chunkStart:])
	}
	f.Fuzz(func(t *testing.T, chunk []byte) {
		c, err := decoder.DecodeConfig(bytes.NewReader(chunk))
		if err != nil || c.Width*c.Height > 1<<16 {
			return
		}
		holds := vp8l.Holds(chunk[vp8l.HeaderSize:], c.Width, c.Height)
		if _, err := decoder.Decode(bytes.NewReader(chunk)); err == nil && !holds {
			t.Fatalf("a valid image of %d×%d is refused", c.Width, c.Height)
		}
	})
}

// groups.webp is a picture of random boxes, for which Pillow chose four groups of codes.
func TestEveryByteIsNeeded(t *testing.T) {
	file := Must(os.ReadFile("testdata/groups.webp"))
	c := Must(decoder.DecodeConfig(bytes.NewReader(file[20:])))
	data := file[20+vp8l.HeaderSize:]
	if !vp8l.Holds(data, c.Width, c.Height) || vp8l.Holds(data[:len(data)-2], c.Width, c.Height) { // the last may be padding
		t.Error("the data is not read to its very end")
	}
}
