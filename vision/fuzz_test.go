package vision

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if format := formatOf(file); format != nil {
			// Decode asks for the density of large pictures only, and those are too slow to decode here.
			if c, err := format.decodeConfig(bytes.NewReader(file)); err == nil && min(c.Width, c.Height) > 0 {
				if densest := format.maxPixelsPerByte(file, c); !(densest > 0) {
					t.Fatalf("a byte holds at most %v pixels", densest)
				} else if float64(c.Width)*float64(c.Height) > 1<<16 {
					return
				}
			}
		}
		var m Image
		if err := Decode(&m, file); err != nil && strings.Contains(err.Error(), "the decoder failed") {
			t.Fatal(err)
		} else if err == nil && m.check() != nil {
			t.Fatal(m.check())
		}
	})
}
