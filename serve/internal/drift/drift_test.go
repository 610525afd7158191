package drift

import (
	"math/rand/v2"
	"testing"

	"github.com/gaggle-ml/gaggle/models"
)

// draw returns answers that are uniform over the first few classes, and over confidences from least to 1.
func draw(random *rand.Rand, rows, classes, first int, least float32) Shares {
	var w Window
	for range rows {
		w.Add(random.IntN(first), least+(1-least)*random.Float32())
	}
	return w.Shares(classes)
}

func TestChanceIsNotDrift(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		classes := []int{2, 10, 20, 1000}[random.IntN(4)]
		live := draw(random, MinRows+random.IntN(Size), classes, classes, 0)
		validation := draw(random, 1<<random.IntN(11), classes, classes, 0)
		if v := Compare(live, validation); v.Drifted {
			t.Fatalf("%d and %d rows of %d classes gave %+v", live.Rows, validation.Rows, classes, v)
		}
	}
}

func TestEitherDistanceIsDrift(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, classes := range []int{2, 10, 1000} {
		validation := draw(random, 500, classes, classes, 0.7)
		v := Compare(draw(random, Size, classes, classes/2, 0.7), validation)
		if !v.Drifted || v.Confidence.Distance > v.Confidence.Limit {
			t.Errorf("half of %d classes gave %+v", classes, v)
		}
		v = Compare(draw(random, Size, classes, classes, 0.5), validation)
		if !v.Drifted || v.Classes.Distance > v.Classes.Limit {
			t.Errorf("less confidence in %d classes gave %+v", classes, v)
		}
		if v := Compare(draw(random, MinRows-1, classes, 1, 0), validation); v != nil {
			t.Errorf("a few answers gave %+v", v)
		}
	}
}

func TestTheWindowForgets(t *testing.T) {
	var w Window
	for i := range Size + 750 {
		w.Add(i/Size, 0.25)
	}
	if s := w.Shares(2); s.Rows != Size || s.Classes[1] != 0.75 || s.Bands[1] != 1 || s.Confidence != 0.25 {
		t.Errorf("got %+v", s)
	}
}

func TestARecordThatDoesNotSuitIsNone(t *testing.T) {
	bands := make([]int, 10)
	for _, a := range []*models.Answers{
		nil, {Predicted: []int{1, 2}}, {Predicted: []int{3}, Confidence: bands}, {Predicted: []int{-1, 2}, Confidence: bands},
	} {
		if s := Recorded(&models.Info{Architecture: models.Architecture{Classes: 2}, Answers: a}); s.Rows != 0 {
			t.Errorf("%+v gave %+v", a, s)
		}
	}
}
