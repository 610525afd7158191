package tensorjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

func TestNumbersRoundAsTheStandardLibraryDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		x := float64(float32(r.NormFloat64() * math.Pow10(r.IntN(30)-20)))
		if r.IntN(2) == 0 { // a tie, which printing then moves to one side
			x = (x + float64(math.Nextafter32(float32(x), 0))) / 2
		}
		text := strconv.FormatFloat(x, "efg"[r.IntN(3)], r.IntN(24)-1, 64)
		want, _ := strconv.ParseFloat(text, 32)
		got, end := parseNumber([]byte(text+", 123456789"[:r.IntN(12)]), 0)
		if math.Float32bits(got) != math.Float32bits(float32(want)) || end != len(text) {
			t.Fatalf("%s gave %v after %d bytes, want %v", text, got, end, float32(want))
		}
	}
}

// flatten returns what the standard decoder makes of an array, or false if it is not one.
func flatten(v any) (shape []int, values []float32, ok bool) {
	if n, isNumber := v.(json.Number); isNumber {
		x, err := strconv.ParseFloat(string(n), 32)
		return nil, []float32{float32(x)}, err == nil
	}
	list, ok := v.([]any)
	for i, element := range list {
		inner, more, fine := flatten(element)
		ok, shape, values = ok && fine && (i == 0 || slices.Equal(inner, shape)), inner, append(values, more...)
	}
	return append([]int{len(list)}, shape...), values, ok
}

func FuzzArray(f *testing.F) {
	for _, text := range []string{
		"[[1,-2.5e-3], [0.1234567890123,3E7]]", "[ ]", "[[],[]]", "[1,[2]]", "[[],[[]]]",
		"[01]", "[1.]", "[1e39]", "[1,]", `[null,"x"]`, "[-0,1e-46]",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var p Parser
		var a Array
		p.Reset(text)
		accepted := p.Array(&a, tensor.F32, 1<<20) == nil && p.End() == nil

		var v any
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		d := json.NewDecoder(bytes.NewReader(text))
		d.UseNumber()
		valid := json.Valid(text) && d.Decode(&v) == nil
		shape, values, ok := flatten(v)
		valid = valid && ok && len(shape) > 0 && len(shape) <= MaxDimensions
		if accepted != valid && (valid || a.Len() > 0 || !json.Valid(text)) {
			t.Fatalf("accepted is %v, and the standard decoder says %v", accepted, valid)
		}
		if valid && (!slices.Equal(a.Shape, shape) || !slices.Equal(a.Floats(), values)) {
			t.Fatalf("got %v %v, want %v %v", a.Shape, a.Floats(), shape, values)
		}
	})
}

// FuzzTypes checks that an array of any type is JSON if it is accepted, and comes back the same once it is written.
func FuzzTypes(f *testing.F) {
	for dtype := tensor.Bool; dtype <= tensor.F64; dtype++ {
		for _, text := range []string{"[[1,0], [127,2]]", "[-1,-0]", "[true,false]", "[1.5e3]", "[9007199254740993]", "[truex]"} {
			f.Add([]byte(text), uint8(dtype))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, code uint8) {
		var p Parser
		var a, again Array
		dtype := tensor.DType(code)
		p.Reset(text)
		if dtype.Size() == 0 || p.Array(&a, dtype, 1<<20) != nil || p.End() != nil {
			return
		}
		if !json.Valid(bytes.TrimPrefix(text, []byte("\ufeff"))) {
			t.Fatal("it accepted what is not JSON")
		}
		for _, written := range [][]byte{a.AppendFlat(nil), a.AppendNested(nil)} {
			p.Reset(written)
			if err := p.Array(&again, dtype, 1<<20); err != nil || !bytes.Equal(again.Data, a.Data) {
				t.Fatalf("it was written as %s, which gave %v", written, err)
			}
		}
		if a.Len() > 0 && !slices.Equal(again.Shape, a.Shape) {
			t.Fatalf("shape %v came back as %v", a.Shape, again.Shape)
		}
	})
}

func FuzzObject(f *testing.F) {
	for _, text := range []string{`{"a":[1,{"b":"\"]"}], "\u00e9" : null}`, `{"a":1,}`, `{"a" 1}`, `{"a":"x"y}`, `{}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var p Parser
		got, want := map[string]string{}, map[string]json.RawMessage(nil)
		p.Reset(text)
		err := p.Object(func(key []byte) error {
			raw, err := p.Raw()
			got[string(key)] = string(raw)
			return err
		})
		valid := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &want) == nil && want != nil
		if accepted := err == nil && p.End() == nil; accepted != valid && err != errTooDeep {
			t.Fatalf("got %v, and the standard decoder says %v", err, valid)
		}
		for key, raw := range want {
			if err == nil && got[key] != string(raw) {
				t.Fatalf("%q is %s, want %s", key, got[key], raw)
			}
		}
	})
}
