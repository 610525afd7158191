package npy

import (
	"archive/zip"
	"bytes"
	"path/filepath"
	"reflect"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

var someArrays = map[string]tensor.Tensor{
	"ids":         tensor.Of([]int64{1, 2, 3, 4}, 2, 2),
	"/layer/é:0":  tensor.Scalar(float32(0.5)),
	"already.npy": tensor.Of([]bool{true}),
}

func archiveOf(arrays map[string]tensor.Tensor) []byte {
	var b bytes.Buffer
	OK(writeArchive(&b, arrays))
	return b.Bytes()
}

// compressed returns an archive whose members all hold one file.
func compressed(content []byte, names ...string) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, name := range names {
		Must(Must(w.Create(name)).Write(content))
	}
	OK(w.Close())
	return b.Bytes()
}

func decodeArchive(file []byte) (map[string]tensor.Tensor, error) {
	return readArchive(bytes.NewReader(file), int64(len(file)))
}

func TestArchivesComeBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "arrays.npz")
	OK(WriteArchiveFile(path, someArrays))
	if got := Must(ReadArchiveFile(path)); !reflect.DeepEqual(got, someArrays) {
		t.Errorf("found %v", got)
	}
	if got := Must(decodeArchive(compressed(encode(someArrays["ids"]), "a.npy"))); !reflect.DeepEqual(got["a"], someArrays["ids"]) {
		t.Errorf("found %v", got)
	}
}

func TestArchiveRefusals(t *testing.T) {
	array := encode(tensor.Of([]byte("elements")))
	whole := archiveOf(map[string]tensor.Tensor{"x": tensor.Of([]byte("elements"))})

	var huge bytes.Buffer
	w := zip.NewWriter(&huge)
	for _, name := range []string{"a.npy", "b.npy"} {
		Must(w.CreateRaw(&zip.FileHeader{Name: name, Method: zip.Deflate, UncompressedSize64: 3 << 29}))
	}
	OK(w.Close())

	for want, f := range map[string][]byte{
		"numpy.savez":     array,
		"truncated":       whole[:len(whole)-30],
		"checksum":        bytes.Replace(whole, []byte("elements"), []byte("Elements"), 1),
		`named "x"`:       compressed(array, "x.npy", "x"),
		`"x": npy: objec`: compressed(file(1, "'|O'", "False", "(1,)", ""), "x.npy"),
		"found 0":         compressed(file(1, "'<f4'", "False", "(500000000,)", ""), "x.npy"),
		"2 GiB":           huge.Bytes(),
	} {
		WantError(t, Err(decodeArchive(f)), want)
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(archiveOf(someArrays))
	f.Add(compressed(encode(someArrays["ids"]), "a.npy", "b.npy"))
	f.Fuzz(func(t *testing.T, file []byte) {
		arrays, err := decodeArchive(file)
		if err != nil {
			return
		}
		if written := archiveOf(arrays); !bytes.Equal(archiveOf(Must(decodeArchive(written))), written) {
			t.Errorf("%v does not come back", arrays)
		}
	})
}
