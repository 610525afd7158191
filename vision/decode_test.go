package vision_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// fixture returns a file of testdata, where interop/testdata/vision.py wrote all but Netpbm's.
// Each is 16×8, black on the left and white on the right.
func fixture(name string) []byte { return Must(os.ReadFile(filepath.Join("testdata", name))) }

func isHalved(m *vision.Image) bool {
	for i, x := range m.Pix {
		if white := i/m.Channels%16 >= 8; white && x < 252 || !white && x > 3 {
			return false
		}
	}
	return m.Width == 16 && m.Height == 8
}

func eachFixture(t *testing.T, test func(t *testing.T, file []byte)) {
	for _, path := range Must(filepath.Glob("testdata/*.*")) {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, fixture(filepath.Base(path))) })
	}
}

func TestEveryFormat(t *testing.T) {
	var m vision.Image
	eachFixture(t, func(t *testing.T, file []byte) {
		if OK(vision.Decode(&m, file)); !isHalved(&m) || !vision.IsImage(file[:32]) {
			t.Errorf("got %+v", m)
		}
	})
}

func TestTruncatedFileIsRefusedUnlessItsPixelsAreWhole(t *testing.T) {
	eachFixture(t, func(t *testing.T, file []byte) {
		for size := range file {
			var m vision.Image
			err := vision.Decode(&m, file[:size:size])
			if err == nil && !isHalved(&m) || errors.Is(err, io.EOF) || err != nil && strings.Contains(err.Error(), "decoder failed") {
				t.Fatalf("%d bytes of %d give %+v and %v", size, len(file), m, err)
			}
		}
	})
}

// claiming returns a fixture whose header gives it another size.
func claiming(name string, side uint16) []byte {
	file, little, big := fixture(name), binary.LittleEndian, binary.BigEndian
	put := func(order binary.ByteOrder, at, apart int) {
		order.PutUint16(file[at:], side)
		order.PutUint16(file[at+apart:], side)
	}
	switch filepath.Ext(name) {
	case ".jpeg":
		put(big, bytes.Index(file, []byte{8, 0, 8, 0, 16})+1, 2)
	case ".png":
		put(big, 18, 4)
		big.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
	case ".webp":
		if bytes.Contains(file, []byte("VP8L")) {
			little.PutUint32(file[21:], uint32(side-1)<<14|uint32(side-1))
			break
		}
		if at := bytes.Index(file, []byte("VP8 ")); at > 12 {
			little.PutUint16(file[24:], side-1)
			little.PutUint16(file[27:], side-1)
		}
		put(little, bytes.Index(file, []byte("VP8 "))+14, 2)
	case ".bmp":
		put(little, 18, 4)
	case ".gif":
		put(little, 6, 2)
	case ".tiff":
		put(little, int(little.Uint32(file[4:]))+10, 12)
	}
	return file
}

func TestFalseSizeIsRefusedBeforeAllocating(t *testing.T) {
	const names = "baseline.jpeg progressive.jpeg colour.png lossy.webp lossless.webp extended.webp " +
		"colour.bmp transparent.gif lzw.tiff fax.tiff"
	for _, name := range strings.Fields(names) {
		for side, want := range map[uint16]string{11000: "cannot hold 11000×11000", 16000: "16000×16000: expected from 1 to"} {
			if strings.HasSuffix(name, ".jpeg") {
				want = "too short for the size in its header"
			}
			file := claiming(name, side)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := vision.Decode(new(vision.Image), file)
			runtime.ReadMemStats(&after)
			if n := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want) || n > 1<<20 {
				t.Errorf("%s at %d: got %v after allocating %d bytes", name, side, err, n)
			}
		}
	}
}

func TestUnsupportedIsNotCalledDamaged(t *testing.T) {
	animated, planar := fixture("extended.webp"), fixture("lzw.tiff")
	animated[20] |= 2
	planar[bytes.Index(planar, []byte{0x1c, 1, 3, 0})+8] = 2
	WantError(t, vision.Decode(new(vision.Image), animated), "cannot read this WebP image: it is animated")
	WantError(t, vision.Decode(new(vision.Image), planar), "cannot read this TIFF image", "stored apart")
}
