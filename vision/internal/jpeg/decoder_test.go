package jpeg

import (
	"bytes"
	"errors"
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var (
	corner      = image.Rect(0, 0, 1, 1)
	endOfImage  = []byte{markerPrefix, markerEOI}
	startOfScan = []byte{markerPrefix, markerSOS}
)

func fixture(name string) []byte { return Must(os.ReadFile(filepath.Join("testdata", name+".jpeg"))) }

// patch returns a fixture with new bytes at some distance from the first marker of a kind.
func patch(name string, code byte, distance int, with ...byte) []byte {
	file := fixture(name)
	copy(file[bytes.Index(file, []byte{markerPrefix, code})+distance:], with)
	return file
}

func TestACutFileIsRefusedEvenForItsFirstPixel(t *testing.T) {
	var d Decoder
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
	var d Decoder
	for _, name := range []string{"baseline", "separate", "restarts", "progressive", "bands"} {
		file := fixture(name)
		bounds := Must(ReadHeader(file)).Bounds(1)
		want := Must(decode(&d, file, bounds, 1))
		for _, end := range []string{"", "\xff", "\x00\x00\x00", "junk\xff\x02junk"} {
			got, err := decode(&d, slices.Concat(bytes.TrimSuffix(file, endOfImage), []byte(end)), bounds, 1)
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s with the end %q differs, with the error %v", name, end, err)
			}
		}
	}
}

func TestOnlyAStrictDecoderRefusesDamageWithinAScan(t *testing.T) {
	for _, name := range []string{"baseline", "restarts", "progressive"} {
		file := fixture(name)
		short := slices.Concat(file[:len(file)-len(endOfImage)-3], endOfImage)
		Must(decode(new(Decoder), short, Must(ReadHeader(file)).Bounds(1), 1))
		WantError(t, Err(decode(&Decoder{Strict: true}, short, corner, 8)), errTruncated.Error())
	}
	ones := patch("baseline", markerSOS, 100, bytes.Repeat([]byte{markerPrefix, stuffedZero}, 6)...)
	WantError(t, Err(decode(&Decoder{Strict: true}, ones, corner, 1)), errCode.Error())
}

func TestErrorsNameTheCause(t *testing.T) {
	separate, blurred := fixture("separate"), bytes.TrimSuffix(fixture("only_dc"), endOfImage)
	refinement := []byte{markerPrefix, markerSOS, 0, 8, 1, 1, 0, 1, 1, 0x21, 0}
	for want, file := range map[error][]byte{
		errProcess:      patch("baseline", markerSOF0, 1, 0xc9),
		errPrecision:    patch("baseline", markerSOF0, 4, 12),
		errLateHeight:   patch("baseline", markerSOF0, 5, 0, 0),
		errTooFewBits:   patch("baseline", markerSOF0, 5, 0x23, 0, 0x23, 0),
		errFrame:        patch("baseline", markerSOF0, 11, 0x51),
		errFractional:   patch("thirds", markerSOF0, 14, 0x21),
		errQuantization: patch("baseline", markerSOF0, 12, 3),
		errMarker:       patch("baseline", markerDQT, 1, 0x20),
		errHuffman:      patch("baseline", markerSOS, 6, 0x22),
		errScan:         patch("baseline", markerSOS, 5, 9),
		errRestart:      patch("restarts", markerRST0, 1, stuffedZero),
		errNoData:       slices.Concat(separate[:bytes.LastIndex(separate, startOfScan)], endOfImage),
		errTooManyScans: slices.Concat(blurred, bytes.Repeat(refinement, maxScans), endOfImage),
	} {
		if err := new(Decoder).Decode(make([]byte, 3), file, corner, 1); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	WantError(t, Err(decode(new(Decoder), separate, corner, 3)), "scale of 1/3")
	WantError(t, Err(decode(new(Decoder), separate, image.Rect(0, 0, 6, 5), 8)), "(6,5)", "37×35")
}

func TestDamagedFilesKeepWhatHoldsForAny(t *testing.T) {
	var d Decoder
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
	var d Decoder
	files, pix := fixtures(), make([]byte, 1<<16)
	allocations := testing.AllocsPerRun(2, func() {
		for _, file := range files {
			h := Must(ReadHeader(file))
			OK(d.Decode(pix[:h.Width*h.Height*h.Channels], file, h.Bounds(1), 1))
		}
	})
	if allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}
