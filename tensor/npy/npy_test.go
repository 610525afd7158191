package npy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"runtime"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func file(version byte, descr, fortran, shape, elements string) []byte {
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, fortran, shape)
	b := binary.LittleEndian.AppendUint32(append([]byte(magic), version, 0), uint32(len(text)))
	if version == 1 {
		b = b[:10]
	}
	return append(b, text+elements...)
}

func encode(t tensor.Tensor) []byte {
	var b bytes.Buffer
	OK(Write(&b, t))
	return b.Bytes()
}

func TestLayouts(t *testing.T) {
	want := tensor.Of([]int16{1, 2, 3, 4, 5, 6}, 2, 3)
	for i, f := range [][]byte{
		encode(want),
		file(1, "'<i2'", "False", "(2L, 3L)", "\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06\x00"),
		file(2, "'>i2'", "False", "(2, 3)", "\x00\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06"),
		file(3, `"<i2"`, "True", "(2,3,)", "\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06\x00"),
	} {
		if got, err := Decode(f); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("file %d gives %v, % x and %v", i, got, got.Bytes(), err)
		}
	}
}

func TestReadStopsAtTheEndOfAnArray(t *testing.T) {
	large, small := tensor.Of(make([]float32, 1<<20)), tensor.Of([]bool{true})
	r := bytes.NewReader(append(encode(large), encode(small)...))
	if a, b := Must(Read(r)), Must(Read(r)); a.Len() != large.Len() || !reflect.DeepEqual(b, small) {
		t.Errorf("found %v and %v", a, b)
	}
}

func TestRefusals(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for want, f := range map[string][]byte{
		"pickle":       file(1, "'|O'", "False", "(1,)", ""),
		"structured":   file(1, "[('a', '<i4')]", "False", "(1,)", ""),
		`"c8"`:         file(1, "'<c8'", "False", "(1,)", ""),
		"shape":        file(1, "'<i4'", "False", "(-1,)", ""),
		"found 3":      file(1, "'|u1'", "False", "(2000000000,)", "abc"),
		"npy: ":        file(1, "'<i8'", "False", "(4294967296, 4294967296)", ""),
		"version 4":    file(4, "'<i4'", "False", "()", ""),
		"limit":        []byte(magic + "\x02\x00\xff\xff\xff\xff"),
		"not an array": []byte("some other file"),
		"EOF":          nil,
	} {
		WantError(t, Err(Decode(f)), want)
		WantError(t, Err(Read(bytes.NewReader(f))), want)
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 20<<20 {
		t.Errorf("refusing took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
	WantError(t, Write(new(bytes.Buffer), tensor.Of([]tensor.BFloat16{1})), "bfloat16")
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(tensor.Of([]float64{1})))
	f.Add(file(2, "'>u2'", "True", "(2, 1, 2)", "abcdefgh"))
	f.Add(file(1, "'|b1'", "True", "(0, 9)", ""))
	f.Fuzz(func(t *testing.T, f []byte) {
		if array, err := Decode(f); err == nil {
			if again := Must(Decode(encode(array))); again.String() != array.String() || !bytes.Equal(again.Bytes(), array.Bytes()) {
				t.Errorf("%v comes back as %v", array, again)
			}
		}
	})
}
