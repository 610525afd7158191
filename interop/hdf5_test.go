package interop

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

// An h5pyArray is what h5py reads from a key, or the words with which we refuse it.
type h5pyArray struct {
	Key, DType, Refusal string
	Shape               []int
	Bytes               []byte
}

func TestHDF5MatchesH5py(t *testing.T) {
	for libver, signatures := range map[string][]string{
		"default": {"TREE\x01\x02", "TREE\x00\x01", "SNOD"}, // a kind of B-tree, and a level
		"v110":    {"FAHD", "EASB", "BTIN", "FHIB"},
		"latest":  {"FAHD", "EASB", "BTIN", "FHIB", "OCHK"},
	} {
		t.Run(libver, func(t *testing.T) {
			dir := t.TempDir()
			var files map[string][]h5pyArray
			python(t, "torch", "hdf5.py", nil, &files, libver, dir)
			for name, arrays := range files {
				path := filepath.Join(dir, name)
				t.Run(name, func(t *testing.T) { matchH5pyFile(t, path, arrays) })
				content := Must(os.ReadFile(path))
				signatures = slices.DeleteFunc(signatures, func(s string) bool { return bytes.Contains(content, []byte(s)) })
			}
			if len(signatures) > 0 {
				t.Errorf("h5py wrote no %q, so they went untested", signatures)
			}
		})
	}
}

func matchH5pyFile(t *testing.T, path string, arrays []h5pyArray) {
	f := Must(hdf5.Open(path))
	defer func() { OK(f.Close()) }()
	slices.SortFunc(arrays, func(a, b h5pyArray) int { return strings.Compare(a.Key, b.Key) })
	entries := Must(f.List())
	if !slices.EqualFunc(entries, arrays, func(e hdf5.Entry, a h5pyArray) bool { return e.Key == a.Key }) {
		t.Fatalf("the %d keys are not h5py's %d", len(entries), len(arrays))
	}
	for i, want := range arrays {
		a, err := f.Array(want.Key)
		switch e := entries[i]; {
		case want.Refusal != "":
			if !errors.Is(err, errors.ErrUnsupported) || !errors.Is(e.Unsupported, errors.ErrUnsupported) {
				t.Fatalf("%s: opening gives %v, and listing %v", want.Key, err, e.Unsupported)
			}
			WantError(t, e.Unsupported, want.Refusal)
		case err != nil:
			t.Error(err)
		case e.Unsupported != nil || e.DType.String() != want.DType || !slices.Equal(e.Shape, want.Shape):
			t.Errorf("listed %+v, and h5py has %s%v", e, want.DType, want.Shape)
		default:
			matchH5pyArray(t, a, want)
		}
	}
}

func matchH5pyArray(t *testing.T, a *hdf5.Array, want h5pyArray) {
	got, err := a.Read()
	if err != nil || got.DType().String() != want.DType || !slices.Equal(got.Shape(), want.Shape) || !bytes.Equal(got.Bytes(), want.Bytes) {
		t.Errorf("%s: read %v and %v, which is not h5py's %s%v", want.Key, got, err, want.DType, want.Shape)
		return
	}
	if len(want.Shape) == 0 || want.Shape[0] == 0 {
		return
	}
	r, rows := rand.New(rand.NewPCG(1, 2)), want.Shape[0]
	size := len(want.Bytes) / rows
	for range 10 {
		start := r.IntN(rows)
		end := start + r.IntN(min(rows-start, 50)+1)
		dst := bytes.Repeat([]byte{0xa5}, (end-start)*size)
		if err := a.ReadRowsInto(dst, start, end); err != nil || !bytes.Equal(dst, want.Bytes[start*size:end*size]) {
			t.Errorf("%s: rows %d to %d are not h5py's: %v", want.Key, start, end, err)
		}
	}
}

func TestHDF5WorksInEveryCommand(t *testing.T) {
	dir := t.TempDir()
	python(t, "torch", "hdf5_images.py", nil, nil, dir)
	const odd = " odd.h5 --image-key survey/cutouts --label-key kinds"
	for _, step := range [][2]string{
		{"train --data usual.h5 --val usual.h5 --epochs 5 --out m", "accuracy 1.0000, at best"},
		{"eval m --data usual.h5", "on 20 samples"},
		{"eval m --data usual.h5 --image-key x_train", "warning: the test images"},
		{"eval m --data" + odd, "accuracy 1.0000"},
		{"eval m --data odd.h5", "--image-key"},
		{"train --val odd.h5 --out v --data" + odd, "--val-image-key"},
		{"train --val odd.h5 --val-image-key survey/cutouts --val-label-key kinds --out v --data" + odd, "validation loss"},
		{"tune --smoke-test --model-dir r --data" + odd, "is live"},
		{"data ls usual.h5 --limit 1", "^x_test  uint8.20 28 28.\n$"},
		{"data get usual.h5 y_test -o -", "NUMPY"},
		{"data check" + odd, "120 samples, 0 problems"},
		{"data show -o batch.png" + odd, "Saved"},
		{"data pack -o shards" + odd, "Packed 120"},
		{"eval m --data shards", "accuracy 1.0000"},
	} {
		cmd := bounded(t, gaggle(), strings.Fields(step[0])...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); !regexp.MustCompile(step[1]).Match(out) || (err != nil) != strings.HasSuffix(step[1], "-image-key") {
			t.Errorf("%s gave %v and %s, want %q", step[0], err, out, step[1])
		}
	}
}
