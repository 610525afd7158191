package hdf5

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// lzfSample is a literal, a short copy that overlaps itself, another literal, and the longest copy.
const lzfSample = "\x01ab" + "\x40\x01" + "\x00c" + "\xe0\xff\x00"

func TestLZF(t *testing.T) {
	want := "ababab" + strings.Repeat("c", 265)
	if got := Must(unpackLZF([]byte(lzfSample), len(want))); string(got) != want {
		t.Errorf("got %q", got)
	}
	for end := range len(lzfSample) {
		if _, err := unpackLZF([]byte(lzfSample[:end]), len(want)); err == nil {
			t.Errorf("the first %d bytes pass for the whole", end)
		}
	}
	WantError(t, Err(unpackLZF([]byte(lzfSample), len(want)-1)), "found 271")
	WantError(t, Err(unpackLZF([]byte("\x00a\x20\x01"), 4)), "before the start")
}

func FuzzLZF(f *testing.F) {
	f.Add([]byte(lzfSample), uint16(271))
	f.Fuzz(func(t *testing.T, b []byte, size uint16) {
		out, err := unpackLZF(b, int(size))
		if err == nil && (len(out) != int(size) || len(out) > maxLZFRatio*len(b)) {
			t.Fatalf("%d bytes gave %d, expected %d", len(b), len(out), size)
		}
	})
}
