package quantize

import (
	"math"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

func TestAgreement(t *testing.T) {
	inf := math.Inf(-1)
	for name, c := range map[string]struct {
		want, got tensor.Tensor
		value     float64
	}{
		"equal":        {tensor.Of([]float64{3, 3}), tensor.Of([]float64{3, 3}), 1},
		"doubled":      {tensor.Of([]float64{-1, 1}), tensor.Of([]float64{-2, 2}), 0.8},
		"a large mean": {tensor.Of([]float64{1e9 - 1, 1e9 + 1}), tensor.Of([]float64{1e9, 1e9}), 0},
		"opposite":     {tensor.Of([]float64{-1, 1}), tensor.Of([]float64{1, -1}), 0},
		"shorter":      {tensor.Of([]float64{1, 2}), tensor.Of([]float64{1}), 0},
		"a mask":       {tensor.Of([]float64{inf, -1, 1}), tensor.Of([]float64{inf, -2, 2}), 0.8},
		"a NaN":        {tensor.Of([]float64{1, 2}), tensor.Of([]float64{1, math.NaN()}), 0.5},
		"integers":     {tensor.Of([]int64{1, 2, 3, 4}), tensor.Of([]int64{1, 2, 3, 5}), 0.75},
	} {
		a := newAgreement(1)
		a.add(tensors{"y": c.want}, tensors{"y": c.got})
		if got := a.least(); !(math.Abs(got-c.value) < 1e-9) {
			t.Errorf("%s: got %v, want %v", name, got, c.value)
		}
	}
}

func TestAModelThatIgnoresItsInputDoesNotAgree(t *testing.T) {
	a := newAgreement(2)
	for _, x := range []float64{-1, 1} {
		a.add(tensors{"y": tensor.Of([]float64{x, 1000 + x})}, tensors{"y": tensor.Of([]float64{0, 1000})})
	}
	if got := a.least(); got != 0 {
		t.Errorf("got %v", got)
	}
}
