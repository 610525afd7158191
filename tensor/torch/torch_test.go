package torch

import (
	"bytes"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// fixtures hold the same weights. They are written by interop/testdata/checkpoints.py.
var fixtures = []string{"pair.pt", "legacy.pt", "protocol5.pt"}

func fixture(name string) []byte { return Must(os.ReadFile(filepath.Join("testdata", name))) }

func equal(a, b tensor.Tensor) bool {
	return a.String() == b.String() && bytes.Equal(a.Bytes(), b.Bytes())
}

func TestFixtures(t *testing.T) {
	want := map[string]tensor.Tensor{
		"weight":     tensor.Of([]float32{0, 1, 2, 3, 4, 5}, 2, 3),
		"transposed": tensor.Of([]float32{0, 3, 1, 4, 2, 5}, 3, 2),
		"expanded":   tensor.Of([]float32{4, 5, 4, 5}, 2, 2),
		"half":       tensor.Of([]tensor.Float16{0x3c00, 0xc000}),
		"count":      Must(tensor.FromBytes(tensor.U16, nil, tensor.Of([]uint16{7}).Bytes())),
		"empty":      tensor.Of([]bool{}, 0, 2),
	}
	for _, name := range fixtures {
		if got, err := ReadFile(filepath.Join("testdata", name)); err != nil || !maps.EqualFunc(got, want, equal) {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
	WantError(t, Err(ReadFile("testdata/module.pt")), "module.pt", "model.state_dict()")
}

func TestEveryTruncationIsNamed(t *testing.T) {
	for _, name := range fixtures {
		file := fixture(name)
		for n := 1; n < len(file); n++ {
			WantError(t, Err(readBytes(file[:n])), "truncated")
		}
	}
}

func TestOnlyTheChosenDataIsRead(t *testing.T) {
	damage := func(values ...float32) []byte {
		file := fixture("pair.pt")
		file[bytes.Index(file, tensor.Of(values).Bytes())]++
		return file
	}
	Must(readBytes(damage(9, 9, 9, 9))) // the momentum
	WantError(t, Err(readBytes(damage(3, 4, 5))), "damaged", "checksum")
	WantError(t, Err(readBytes(bytes.Replace(fixture("pair.pt"), []byte("weight"), []byte("wright"), 1))), "checksum")
}

func TestOtherFiles(t *testing.T) {
	padding := strings.Repeat("\x00", 257)
	for file, want := range map[string]string{
		"": "empty",
		"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
		"\n<!DOCTYPE html>":                            "HTML",
		"\x80\x02" + right + ".":                       "plain pickle",
		padding[:8] + "{" + padding:                    "safetensors",
		"\x1f\x8b" + padding:                           "gzip",
		padding + "ustar":                              "tar archive",
		padding:                                        "does not begin",
	} {
		WantError(t, Err(readBytes([]byte(file))), "not a PyTorch checkpoint", want)
	}
	for want, files := range map[string]map[string]string{
		"no data.pkl": {"a.npy": ""},
		"TorchScript": {"a/data.pkl": "", "a/constants.pkl": ""},
		"byte order":  {"a/data.pkl": "", "a/byteorder": "middle"},
		"too long":    {"a/data.pkl": "N.N"},
	} {
		WantError(t, Err(readBytes(zipOf(files))), want)
	}
}

var badTensors = []struct{ pickle, want string }{
	{byteView(4, nums(), nums()), "outside its storage"},
	{byteView(5, nums(3), nums(0)), "outside its storage"},
	{byteView(1, nums(2, 2), nums(2, 1)), "outside its storage"},
	{byteView(0, nums(5), nums(math.MaxInt/2+1)), "outside its storage"},
	{byteView(0, nums(1<<20, 1<<10), nums(0, 0)), "unpack to over the limit"},
	{byteView(0, nums(math.MaxInt, 2), nums(0, 0)), "too large"},
	{byteView(0, nums(make([]int, 33)...), nums(make([]int, 33)...)), "32 dimensions"},
	{byteView(-1, nums(), nums()), "malformed"},
	{byteView(3, nums(2), nums(-1)), "malformed"},
	{byteView(0, nums(2), nums()), "malformed"},
	{rebuild(ref("ByteStorage", "0", tuple("N", num(math.MaxInt))), 1, nums(), nums()), "malformed"},
	{rebuild(ref("ByteStorage", "1"), 0, nums(), nums()), "is missing"},
	{rebuild(ref("QInt8Storage", "0"), 0, nums(), nums()), "not supported"},
	{"ctorch._utils\n_rebuild_parameter\n]q\x00Rq\x01h\x00h\x01a0", "dense tensors"},
}

func TestBadTensors(t *testing.T) {
	for _, v := range badTensors {
		WantError(t, Err(readBytes(archive(dict("weight", v.pickle)))), `tensor "weight"`, v.want)
	}
}

func TestElementsAreAsGoHoldsThem(t *testing.T) {
	pickle := dict(
		"short", rebuild(ref("ShortStorage", "0"), 0, nums(2), nums(1)),
		"bool", rebuild(ref("BoolStorage", "0"), 0, nums(4), nums(1)),
		"part", rebuild(ref("ByteStorage", "0", tuple(str("1"), num(1), num(3))), 1, nums(2), nums(1)))
	got := Must(readBytes(zipOf(map[string]string{"data.pkl": pickle + ".", "data/0": "\x00\x01\x02\x03", "byteorder": "big"})))
	want := map[string]tensor.Tensor{
		"short": tensor.Of([]int16{0x0001, 0x0203}), "bool": tensor.Of([]bool{false, true, true, true}), "part": tensor.Of([]uint8{2, 3}),
	}
	if !maps.EqualFunc(got, want, equal) {
		t.Errorf("got %#v", got)
	}
}

func TestTrimPrefixes(t *testing.T) {
	for names, want := range map[string]string{
		"":                                      "",
		"module._orig_mod.module.a _orig_mod.b": "a b",
		"features.module.0.weight submodule.b":  "features.0.weight submodule.b",
		"module.model._orig_mod.a model.b":      "a b",
		"model.model.a model.b":                 "b model.a",
		"model.a b":                             "b model.a",
		"a.module model":                        "a.module model",
		"module.a a module.b":                   "a module.a module.b",
	} {
		weights := map[string]tensor.Tensor{}
		for name := range strings.FieldsSeq(names) {
			weights[name] = tensor.Tensor{}
		}
		if got := strings.Join(slices.Sorted(maps.Keys(TrimPrefixes(weights))), " "); got != want {
			t.Errorf("%q gives %q, want %q", names, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range append(fixtures, "module.pt") {
		f.Add(fixture(name))
	}
	f.Add(archive(right))
	f.Fuzz(func(t *testing.T, file []byte) {
		// A small budget keeps each run quick.
		if weights, err := read(bytes.NewReader(file), int64(len(file)), 1<<20); err == nil && len(weights) == 0 {
			t.Error("read no tensors, with no error")
		}
	})
}
