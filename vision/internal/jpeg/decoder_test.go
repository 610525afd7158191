package jpeg_test

import (
	"bytes"
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

// The codes of markers.
const sof0, rst0, eoi, sos, dqt = 0xc0, 0xd0, 0xd9, 0xda, 0xdb

var (
	corner      = image.Rect(0, 0, 1, 1)
	endOfImage  = []byte{0xff, eoi}
	startOfScan = []byte{0xff, sos}
)

func fixture(name string) []byte { return Must(os.ReadFile(filepath.Join("testdata", name+".jpeg"))) }

// patch returns a fixture with new bytes at some distance from the first marker of a kind.
func patch(name string, code byte, distance int, with ...byte) []byte {
	file := fixture(name)
	copy(file[bytes.Index(file, []byte{0xff, code})+distance:], with)
	return file
}

func TestACutFileIsRefusedEvenForItsFirstPixel(t *testing.T) {
	var d jpeg.Decoder
	names := []string{"baseline", "separate", "restarts", "progressive", "progressive_restarts", "only_dc"}
	for _, name := range names {
		file := fixture(name)
		for n := range len(file) - len(endOfImage) {
			if d.Decode(make([]byte, 3), file[:n], corner, 1<<(n%4)) == nil {
				t.Fatalf("%d of the %d bytes of %s are accepted", n, len(file), name)
			}
		}
	}
}

func TestTheEndMarkerMayBeMissing(t *testing.T) {
	var d jpeg.Decoder
	for _, name := range []string{"baseline", "separate", "restarts", "progressive", "bands"} {
		file := fixture(name)
		bounds := Must(jpeg.ReadHeader(file)).Bounds(1)
		want := Must(decode(&d, file, bounds, 1))
		for _, end := range []string{"", "\xff", "\x00\x00\x00", "junk\xff\x02junk"} {
			got, err := decode(&d, slices.Concat(bytes.TrimSuffix(file, endOfImage), []byte(end)), bounds, 1)
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s with the end %q differs, with the error %v", name, end, err)
			}
		}
	}
}

func TestDamageWithinAScanIsRefusedWhateverTheBox(t *testing.T) {
	for _, name := range []string{"baseline", "restarts", "progressive"} {
		file := fixture(name)
		short := slices.Concat(file[:len(file)-len(endOfImage)-3], endOfImage)
		WantError(t, Err(decode(new(jpeg.Decoder), short, corner, 8)), "ends before")
	}
	ones := patch("baseline", sos, 100, bytes.Repeat([]byte{0xff, 0}, 6)...)
	WantError(t, Err(decode(new(jpeg.Decoder), ones, corner, 1)), "in no Huffman table")
}

func TestErrorsNameTheCause(t *testing.T) {
	separate, blurred := fixture("separate"), bytes.TrimSuffix(fixture("only_dc"), endOfImage)
	refinement := []byte{0xff, sos, 0, 8, 1, 1, 0, 1, 1, 0x21, 0}
	for want, file := range map[string][]byte{
		"arithmetic":       patch("baseline", sof0, 1, 0xc9),
		"8 bits":           patch("baseline", sof0, 4, 12),
		"no height":        patch("baseline", sof0, 5, 0, 0),
		"too short":        patch("baseline", sof0, 5, 0x23, 0, 0x23, 0),
		"frame header":     patch("baseline", sof0, 11, 0x51),
		"sampling factors": patch("thirds", sof0, 14, 0x21),
		"quantization":     patch("baseline", sof0, 12, 3),
		"unknown marker":   patch("baseline", dqt, 1, 0x20),
		"Huffman table is": patch("baseline", sos, 6, 0x22),
		"scan header":      patch("baseline", sos, 5, 9),
		"restart marker":   patch("restarts", rst0, 1, 0),
		"has no data":      slices.Concat(separate[:bytes.LastIndex(separate, startOfScan)], endOfImage),
		"256 scans":        slices.Concat(blurred, bytes.Repeat(refinement, 256), endOfImage),
	} {
		WantError(t, new(jpeg.Decoder).Decode(make([]byte, 3), file, corner, 1), want)
	}
	WantError(t, Err(decode(new(jpeg.Decoder), separate, corner, 3)), "scale of 1/3")
	WantError(t, Err(decode(new(jpeg.Decoder), separate, image.Rect(0, 0, 6, 5), 8)), "(6,5)", "37×35")
}

func TestDamagedFilesKeepWhatHoldsForAny(t *testing.T) {
	var d jpeg.Decoder
	rng := rand.New(rand.NewPCG(1, 2))
	for _, file := range fixtures() {
		for range 40 {
			damaged := slices.Clone(file)
			for range 1 + rng.IntN(3) {
				damaged[rng.IntN(len(file))] = byte(rng.Uint32())
			}
			checkAnyFile(t, &d, damaged, rng.Uint64())
		}
	}
}

func TestAWarmDecoderDoesNotAllocate(t *testing.T) {
	var d jpeg.Decoder
	files, pix := fixtures(), make([]byte, 1<<16)
	allocations := testing.AllocsPerRun(2, func() {
		for _, file := range files {
			h := Must(jpeg.ReadHeader(file))
			OK(d.Decode(pix[:h.Width*h.Height*h.Channels], file, h.Bounds(1), 1))
		}
	})
	if allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}
