package jpeg_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

var folder = flag.String("folder", "testdata", "a `folder` that interop/testdata/jpeg.py wrote")

func TestPixelsEqualPillowsAtEachScaleAndInAnyBox(t *testing.T) {
	var checksums map[string][]uint32
	OK(json.Unmarshal(Must(os.ReadFile(filepath.Join(*folder, "pillow.json"))), &checksums))
	if len(checksums) == 0 {
		t.Fatal("there are no files")
	}
	var d jpeg.Decoder
	for name, sums := range checksums {
		file := Must(os.ReadFile(filepath.Join(*folder, name)))
		rng := rand.New(rand.NewPCG(uint64(len(file)), 0))
		for i, want := range sums {
			scale := 1 << i
			bounds := Must(jpeg.ReadHeader(file)).Bounds(scale)
			whole, err := decode(&d, file, bounds, scale)
			if err != nil || crc32.ChecksumIEEE(whole) != want {
				t.Errorf("%s at 1/%d differs from Pillow's, with the error %v", name, scale, err)
				continue
			}
			for range min(1+50000/len(file), 10) {
				box := randomBox(rng, bounds)
				if !bytes.Equal(Must(decode(&d, file, box, scale)), crop(whole, bounds, box)) {
					t.Errorf("%s at 1/%d: the box %v differs from the whole", name, scale, box)
				}
			}
		}
	}
}

func fixtures() (files [][]byte) {
	for _, path := range Must(filepath.Glob("testdata/*.jpeg")) {
		files = append(files, Must(os.ReadFile(path)))
	}
	return files
}
