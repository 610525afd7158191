package models_test

import (
	"math"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

// The fixture is a ConvNet of three classes, calibrated on one image of noise. It is never written again.
func TestAFolderInInt8Opens(t *testing.T) {
	m := Must(models.Load("testdata/int8"))
	got := Must(m.Predict(Noise(28, 28, 1)))[0].Scores
	for i, want := range []float64{-1.6349667, -0.8800515, -0.9408919} {
		if math.Abs(float64(got[i])-want) > 1e-5 {
			t.Errorf("got %v", got)
		}
	}
	if m.Precision != models.Int8 || m.Architecture.Name != "convnet" {
		t.Errorf("got %+v", m.Info)
	}
	WantError(t, Err(m.WithClasses(4, 3, 0)), "cannot be trained")
}
