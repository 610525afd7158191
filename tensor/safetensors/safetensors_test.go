package safetensors_test

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func read(file []byte) (map[string]tensor.Tensor, error) {
	return safetensors.Read(bytes.NewReader(file), int64(len(file)))
}

func write(tensors map[string]tensor.Tensor) []byte {
	var file bytes.Buffer
	OK(safetensors.Write(&file, tensors))
	return file.Bytes()
}

func withHeader(header string, size int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), make([]byte, size)...)
}

func TestRoundTripAndTruncation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tensors := rapid.MapOfN(rapid.StringN(0, 5, -1), rapid.Custom(func(t *rapid.T) tensor.Tensor {
			dtype := tensor.DType(rapid.IntRange(int(tensor.I8), int(tensor.F64)).Draw(t, "dtype"))
			shape := append([]int{}, rapid.SliceOfN(rapid.IntRange(0, 3), 0, 3).Draw(t, "shape")...)
			size := Must(tensor.ByteSize(dtype, shape))
			return Must(tensor.FromBytes(dtype, shape, append([]byte{}, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "data")...)))
		}), 0, 5).Draw(t, "tensors")
		file := write(tensors)
		if got := Must(read(file)); !reflect.DeepEqual(got, tensors) {
			t.Fatalf("got %v, want %v", got, tensors)
		}
		if _, err := read(file[:rapid.IntRange(0, len(file)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a truncated file was read")
		}
	})
}

var badFiles = map[string][]byte{
	"only 0 bytes":          nil,
	"torch.save":            []byte("PK\x03\x04 and more"),
	"does not begin":        []byte("<html>not found</html>"),
	"the header takes":      withHeader(`{"a":{}}`, 0)[:12],
	"damaged header":        withHeader(`{"a":`, 0),
	`unsupported type "F8"`: withHeader(`{"a":{"dtype":"F8","shape":[1],"data_offsets":[0,1]}}`, 1),
	"cannot lie at": withHeader(`{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},`+
		`"b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}`, 3),
	"expected 4000000000000": withHeader(`{"a":{"dtype":"F32","shape":[1000000,1000000],"data_offsets":[0,4000000000000]}}`, 4),
	"3 bytes follow":         withHeader(`{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}`, 4),
}

func TestBadFiles(t *testing.T) {
	for want, file := range badFiles {
		WantError(t, Err(read(file)), want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(write(map[string]tensor.Tensor{"a": tensor.Of([]float32{1, 2}, 1, 2), "b": tensor.Of([]bool{true})}))
	for _, file := range badFiles {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if tensors, err := read(file); err == nil && !bytes.Equal(write(Must(read(write(tensors)))), write(tensors)) {
			t.Fatal("what was read does not survive being written")
		}
	})
}
