package train_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// everySeventhDamaged is Stripes, of which rows 0, 7, 14 and so on cannot be read.
type everySeventhDamaged struct{ Stripes }

func (d everySeventhDamaged) Read(ctx context.Context, i int, dst *data.Example) error {
	if i%7 == 0 {
		return data.Damaged(errors.New("torn"))
	}
	return d.Stripes.Read(ctx, i, dst)
}

func classify(t *testing.T, m *models.Model, d data.Dataset[data.Example]) train.Report {
	return Must(train.Classify(t.Context(), m, d, train.EvalConfig{Threads: 1, MaxSkips: d.Len()}))
}

func endingIn(last func(nn.Value) nn.Value) *models.Model {
	m := custom(nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 784, Out: 10}, nn.Func(last)}, 1)
	m.Softmax = true
	return m
}

func TestClassifyAgreesWithPredictAndEvaluate(t *testing.T) {
	d := everySeventhDamaged{70}
	for name, m := range map[string]*models.Model{
		"scores": twoLayers(1), "softmax": endingIn(nn.Value.Softmax), "sigmoid": endingIn(nn.Value.Sigmoid),
	} {
		r := classify(t, m, d)
		score := Must(train.Evaluate(t.Context(), m, d, train.EvalConfig{Threads: 1, MaxSkips: 10}))
		if score.Balanced = r.Balanced; r.Score != score || len(r.Predictions) != 60 {
			t.Errorf("%s: %d predictions score %+v, expected 60 and %+v", name, len(r.Predictions), r.Score, score)
		}
		for _, p := range r.Predictions {
			var e data.Example
			OK(d.Read(t.Context(), p.Row, &e))
			want := Must(m.Predict(&e.Image))[0]
			if p.Label != e.Label || p.Class != want.Class || math.Abs(p.Probability-want.Probability) > 1e-6 {
				t.Fatalf("%s: got %+v, expected label %d and %+v", name, p, e.Label, want)
			}
		}
	}
}

func TestClassifyGivesTheSameOnAnyRanksAndOnFeatures(t *testing.T) {
	newCache(t)
	d := everySeventhDamaged{230}
	want := classify(t, twoLayers(1), d)
	check := func(name string, got train.Report) {
		if !slices.Equal(got.Predictions, want.Predictions) || !slices.Equal(got.Classes, want.Classes) {
			t.Errorf("%s: got %+v, expected %+v", name, got, want)
		}
	}
	OK(dist.Local(t.Context(), 3, func(ctx context.Context, g *dist.Group) error {
		got, err := train.Classify(ctx, twoLayers(1), d, train.EvalConfig{Threads: 1, MaxSkips: 33, Group: g})
		check("three ranks", got)
		return err
	}))
	f := Must(train.Extract(t.Context(), twoLayers(1), d, train.ExtractConfig{Threads: 1, MaxSkips: 33}))
	check("features", classify(t, Must(f.Head()), f))
}

// always returns a model that gives every image the same scores.
func always(labels []string, scores ...float32) *models.Model {
	m := custom(nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 784, Out: len(scores)}}, 1)
	weights := Must(m.Net.Weights())
	for _, w := range weights {
		values := Must(tensor.Values[float32](w))
		if clear(values); len(values) == len(scores) {
			copy(values, scores)
		}
	}
	OK(m.Net.SetWeights(weights))
	m.Labels = labels
	return m
}

func TestAClassThatTheModelLacksIsWrong(t *testing.T) {
	newCache(t)
	m := always([]string{"fox", "elk", "cat"}, 0, 0, float32(math.Log(2)))
	d := photos(t, map[string]int{"ant": 0, "cat": 1, "fox": 2})
	r := classify(t, m, d)
	want := []train.ClassScore{
		{Name: "fox", Samples: 12},
		{Name: "elk"},
		{Name: "cat", Samples: 12, Correct: 12, Predicted: 36},
		{Name: "ant", Samples: 12},
	}
	loss := (math.Log(2) + math.Log(4)) / 2 // of a cat and a fox
	if !slices.Equal(r.Classes, want) || r.Accuracy != 1.0/3 || r.Balanced != 1.0/3 || math.Abs(r.Loss-loss) > 1e-6 {
		t.Errorf("got %+v and %+v", r.Score, r.Classes)
	}

	wide := Must(twoLayers(1).WithClasses(3, 0, 1))
	wide.Labels = m.Labels
	f := Must(train.Extract(t.Context(), wide, d, train.ExtractConfig{Threads: 1}))
	if got, want := classify(t, Must(f.Head()), f), classify(t, wide, d); !reflect.DeepEqual(got, want) {
		t.Errorf("the features gave %+v, and the images %+v", got, want)
	}

	m.Labels = nil
	if r := classify(t, m, Stripes(100)); len(r.Classes) != 10 || r.Classes[9].Name != "9" || r.Samples != 100 {
		t.Errorf("without names, got %+v and %+v", r.Score, r.Classes)
	}
}

func TestScoresThatAreNotFiniteAreWrong(t *testing.T) {
	r := classify(t, always(nil, float32(math.NaN()), 0), Stripes(30))
	if r.Finite() || r.Balanced != 0 || r.Predictions[0].Class != -1 || r.Classes[0].Predicted != 0 {
		t.Errorf("got %+v", r)
	}
}
