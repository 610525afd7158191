package proto

import (
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func encoded[M any](m *M) []byte {
	pieces, _ := Encode(m)
	return bytes.Join(pieces, nil)
}

func TestMessagesComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Attribute{
			Name:   rapid.String().Draw(t, "name"),
			Int:    rapid.Ptr(rapid.Int64(), true).Draw(t, "int"),
			Floats: rapid.SliceOfN(rapid.Float32(), 1, 9).Draw(t, "floats"),
			Tensor: &Tensor{
				Doubles: rapid.SliceOfN(rapid.Float64(), 1, 9).Draw(t, "doubles"),
				Strings: rapid.SliceOfN(rapid.String(), 1, 3).Draw(t, "strings"),
				Raw:     rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "raw"),
			},
		}
		var got Attribute
		OK(Decode(encoded(&want), &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestWeightsAreNotCopied(t *testing.T) {
	weights := make([]float32, 4096)
	weights[0], weights[4095] = 1, 2
	for _, name := range []string{"a", "ab", "abc", "abcd"} {
		var got Tensor
		data := encoded(new(TensorOf(name, tensor.Of(weights))))
		OK(Decode(data, &got))
		values := Must(tensor.Values[float32](Must(got.Value())))
		same := reflect.DeepEqual(values, weights)
		clear(data)
		if !same || values[0] != 0 {
			t.Errorf("after a name of %d bytes, the weights are wrong or a copy", len(name))
		}
	}
}

func TestTooManyItems(t *testing.T) {
	emptyInputs := bytes.Repeat([]byte{1<<3 | 2, 0}, maxItems+1)
	WantError(t, Decode(emptyInputs, &Node{}), "over 4194304")
}
