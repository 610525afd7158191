package models_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// outputsOf runs a Net on some rows.
func outputsOf(t *testing.T, net *nn.Net, rows int, input []float32) []float32 {
	t.Helper()
	plan, err := net.Inference(nn.PlanConfig{MaxBatch: rows})
	if err != nil {
		t.Fatal(err)
	}
	defer plan.Close()
	out := make([]float32, rows*net.Output()[0])
	if err := plan.Run(out, input); err != nil {
		t.Fatal(err)
	}
	return out
}

// noise returns some rows of input for a Net.
func noise(net *nn.Net, rows int) []float32 {
	shape := net.Input()
	r := rand.New(rand.NewPCG(1, 2))
	input := make([]float32, rows*shape[0]*shape[1]*shape[2])
	for i := range input {
		input[i] = float32(r.NormFloat64())
	}
	return input
}

func allClose(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 })
}

func TestSplitFamilies(t *testing.T) {
	for name, layer := range map[string]string{"vit_tiny_patch16_224": "head", "mobilenetv3_small_100": "classifier"} {
		m, err := models.New(models.Architecture{Name: name, Classes: 3}, 1)
		if err != nil {
			t.Fatal(err)
		}
		names, err := m.LastLayer()
		if want := []string{layer + ".weight", layer + ".bias"}; err != nil || !slices.Equal(names, want) {
			t.Errorf("%s: the last layer is %v, %v: expected %v", name, names, err, want)
		}
		backbone, head, err := m.Split()
		if err != nil {
			t.Fatal(err)
		}
		input := noise(m.Net, 2)
		got, want := outputsOf(t, head, 2, outputsOf(t, backbone.Net, 2, input)), outputsOf(t, m.Net, 2, input)
		if !allClose(got, want) {
			t.Errorf("%s: the parts give %v, and the whole %v", name, got, want)
		}
	}
}
