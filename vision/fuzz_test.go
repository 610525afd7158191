package vision

import (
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
		holds := true
		if format := formatOf(file); format != nil {
			orientationOf(file)
			// Decode checks the size of large pictures only, and those are too slow to decode here.
			c, err := format.decodeConfig(file)
			pixels := float64(c.Width) * float64(c.Height)
			if err == nil && 0 < pixels && pixels < 1<<20 {
				holds = format.canHold(file, c)
			}
			if pixels > 1<<16 {
				return
			}
		}
		var m Image
		if err := Decode(&m, file); err != nil && strings.Contains(err.Error(), "the decoder failed") {
			t.Fatal(err)
		} else if err == nil && m.check() != nil {
			t.Fatal(m.check())
		} else if err == nil && !holds {
			t.Fatal("at a greater size, this file would be refused")
		}
	})
}
