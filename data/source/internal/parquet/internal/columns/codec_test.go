package columns

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/parquet-go/parquet-go/format"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func unsnappy(d *decompressors, block []byte) ([]byte, error) {
	r, err := d.decompress(format.Snappy, bufio.NewReader(bytes.NewReader(block)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestSnappyKeepsOnlyItsWindow(t *testing.T) {
	noise := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := bytes.Repeat(append(noise, make([]byte, 1000)...), 4*snappyWindow/len(noise))
	var d decompressors
	got := Must(unsnappy(&d, snappy.Encode(nil, want)))
	if !bytes.Equal(got, want) || cap(d.snappy.out) > 3*snappyWindow {
		t.Errorf("read %d bytes of %d, and held %d", len(got), len(want), cap(d.snappy.out))
	}
}

func FuzzSnappy(f *testing.F) {
	f.Add(snappy.Encode(nil, bytes.Repeat([]byte("one two two three three three "), 9)))
	f.Fuzz(func(t *testing.T, block []byte) {
		got, err := unsnappy(new(decompressors), block)
		if size, _ := snappy.DecodedLen(block); size > 1<<20 {
			return
		}
		if want, refusal := snappy.DecodeStrict(nil, block); refusal == nil && (err != nil || !bytes.Equal(got, want)) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}
