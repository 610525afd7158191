package h5

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// The fixture comes from interop/testdata/hdf5.py, which says what it holds.
const fixture = "testdata/layouts.h5"

var _ data.Sharded = (*Dataset)(nil)

func open(t *testing.T, path string, c Config) *Dataset {
	d := Must(Open(path, c))
	t.Cleanup(func() { OK(d.Close()) })
	return d
}

func TestLayouts(t *testing.T) {
	var e data.Example
	for key, channels := range map[string]int{
		"images": 3, "rgba": 3, "planar": 3, "wide": 3, "unit": 3, "levels": 3, "chunked": 3, "x_test": 1, "val/data": 1,
	} {
		d := open(t, fixture, Config{ImageKey: key})
		if d.Len() != 4 || d.Classes() != 3 {
			t.Fatalf("%s has %d images of %d classes", key, d.Len(), d.Classes())
		}
		for row, label := range []int{2, 0, 1, 2} {
			var want []byte
			for i := range 10 * channels {
				want = append(want, byte(60*row+20*(i%channels)+i/channels))
			}
			OK(d.Read(t.Context(), row, &e))
			if m := e.Image; m.Width != 5 || m.Height != 2 || m.Channels != channels || !bytes.Equal(m.Pix, want) ||
				e.Label != label || d.Class(row) != label {
				t.Errorf("%s: row %d is %+v", key, row, e)
			}
		}
	}
	d := open(t, fixture, Config{ImageKey: "flat"})
	if OK(d.Read(t.Context(), 1, &e)); e.Image.Width != 2 || !bytes.Equal(e.Image.Pix, []byte{0, 255, 0, 0}) {
		t.Errorf("a flat row of booleans is %+v", e)
	}
	WantError(t, d.Read(t.Context(), 4, &e), "no sample 4")
}

func TestKeys(t *testing.T) {
	for c, want := range map[Config][2]string{
		{}:                      {"images", "labels"},
		{Test: true}:            {"x_test", "y_test"},
		{ImageKey: "/val/data"}: {"val/data", "val/y"},
		{LabelKey: "y_test"}:    {"images", "y_test"},
	} {
		if image, label := open(t, fixture, c).Keys(); [2]string{image, label} != want {
			t.Errorf("%+v opens %s and %s", c, image, label)
		}
	}
	if keys := labelKeys("a/train_data"); !slices.Contains(keys, "a/train_labels") || slices.Contains(keys, "a/labels") {
		t.Errorf("the labels of a/train_data may be %q", keys)
	}
}

func TestRefusals(t *testing.T) {
	for c, want := range map[Config]string{
		{ImageKey: "absent"}:    "no array named absent: it has chunked, flat",
		{ImageKey: "labels"}:    "labels: expected images of N×H×W",
		{ImageKey: "y_test"}:    "D is a square, found [4 3]",
		{LabelKey: "rgba"}:      "rgba: expected labels of N",
		{LabelKey: "short"}:     "2 labels, but images has 4",
		{LabelKey: "fractions"}: "row 1 has the label 0.5",
		{LabelKey: "negative"}:  "row 2 has the label -1",
		{LabelKey: "stray"}:     "row 0 has the label 0.2",
		{LabelKey: "soft"}:      "row 0 is not one-hot",
	} {
		WantError(t, Err(Open(fixture, c)), fixture, want)
	}
	const other = "../../tensor/hdf5/testdata/latest.h5"
	WantError(t, Err(Open(other, Config{})), "it has compact, extensible", "name the key of the images")
}

func TestAHugeEmptyFileIsRefused(t *testing.T) {
	WantError(t, Err(Open("testdata/unwritten.h5", Config{})), "[200000000 28 28]", "unwritten", "64 MiB")
}

func TestStrayValuesDamageOnlyTheirRows(t *testing.T) {
	d := open(t, fixture, Config{ImageKey: "stray"})
	var e data.Example
	for row, want := range map[int]string{1: "stray: row 1 holds NaN", 3: "row 3 holds 9: expected values from 0 to 1"} {
		err := d.Read(t.Context(), row, &e)
		if WantError(t, err, want); !errors.Is(err, data.ErrDamaged) {
			t.Errorf("%v is not marked as damage", err)
		}
	}
	if OK(d.Read(t.Context(), 2, &e)); e.Image.Pix[0] != 102 {
		t.Errorf("0.4 became %d", e.Image.Pix[0])
	}
}

func TestCorruptChunkDamagesOnlyItsRows(t *testing.T) {
	content := Must(os.ReadFile(fixture))
	lastGreen := append([]byte{208, 209}, make([]byte, 20)...) // and the two rows by which its chunk overhangs
	content[bytes.Index(content, lastGreen)] ^= 1
	d := open(t, WriteFile(filepath.Join(t.TempDir(), "a.h5"), content), Config{ImageKey: "chunked"})
	var e data.Example
	OK(d.Read(t.Context(), 2, &e))
	err := d.Read(t.Context(), 3, &e)
	if WantError(t, err, "row 3 of", "a.h5: chunked", "fletcher32"); !errors.Is(err, data.ErrDamaged) {
		t.Errorf("%v is not marked as damage", err)
	}
}

func TestShardsOnlyWhatTheCacheCannotHold(t *testing.T) {
	check := func(key string, want ...int) {
		if got := open(t, fixture, Config{ImageKey: key}).Edges(); !slices.Equal(got, want) {
			t.Errorf("with up to %d bytes, %s has the edges %v, want %v", maxCache, key, got, want)
		}
	}
	check("chunked", 0, 4)
	defer func(least, most int) { minCache, maxCache = least, most }(minCache, maxCache)
	minCache, maxCache = 100, 100
	check("chunked", 0, 3, 4)
	check("images", 0, 4)
}
