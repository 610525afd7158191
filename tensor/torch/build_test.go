package torch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// These functions write the pickles that PyTorch would not.

func str(s string) string {
	return string(binary.LittleEndian.AppendUint32([]byte{opBinUnicode}, uint32(len(s)))) + s
}

func num(n int) string {
	return string(binary.LittleEndian.AppendUint64([]byte{opLong1, 8}, uint64(n)))
}

func tuple(items ...string) string { return "(" + strings.Join(items, "") + "t" }

func nums(values ...int) string {
	var items []string
	for _, n := range values {
		items = append(items, num(n))
	}
	return tuple(items...)
}

// dict takes plain keys and pickled values in turn.
func dict(pairs ...string) string {
	text := "}("
	for pair := range slices.Chunk(pairs, 2) {
		text += str(pair[0]) + pair[1]
	}
	return text + "u"
}

func call(module, name string, args ...string) string {
	return "c" + module + "\n" + name + "\n" + tuple(args...) + "R"
}

func ref(class, key string, more ...string) string {
	return tuple(str("storage"), "ctorch\n"+class+"\n", str(key), str("cpu"), num(4), strings.Join(more, "")) + "Q"
}

func rebuild(ref string, offset int, shape, stride string) string {
	return call("torch._utils", "_rebuild_tensor_v2", ref, num(offset), shape, stride, "\x89}")
}

// byteView views the storage that archive writes.
func byteView(offset int, shape, stride string) string {
	return rebuild(ref("ByteStorage", "0"), offset, shape, stride)
}

// weightOf returns a state dict whose weight is n, which is below 4.
func weightOf(n int) string { return dict("weight", byteView(n, nums(), nums())) }

func zipOf(files map[string]string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		Must(Must(w.CreateHeader(&zip.FileHeader{Name: name})).Write([]byte(files[name])))
	}
	OK(w.Close())
	return out.Bytes()
}

// archive returns a checkpoint with one storage, of the bytes 0 to 3.
func archive(pickle string) []byte {
	return zipOf(map[string]string{"a/data.pkl": pickle + ".", "a/data/0": "\x00\x01\x02\x03"})
}

func readBytes(file []byte) (map[string]tensor.Tensor, error) {
	return Read(bytes.NewReader(file), int64(len(file)))
}
