package train_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/train"
)

// photos returns a folder with 12 images for each name, of the pattern that Stripes gives to a class.
func photos(t *testing.T, patterns map[string]int) *folder.Dataset {
	dir, stripes := t.TempDir(), Stripes(1000)
	for name, pattern := range patterns {
		for row, count := 0, 0; count < 12; row++ {
			var e data.Example
			OK(stripes.Read(t.Context(), row, &e))
			if e.Label == pattern {
				WriteFile(filepath.Join(dir, name, fmt.Sprint(row, ".png")), stripes.PNG(row))
				count++
			}
		}
	}
	return Must(folder.Open(dir))
}

// trainedOn returns a model that has learnt a folder, with its classes' names.
func trainedOn(t *testing.T, d *folder.Dataset) *models.Model {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 20, Classes: d.Classes()}, 1))
	m.Labels = d.Labels()
	Must(train.Run(t.Context(), m, d, train.Config{Epochs: 15, BatchSize: 8, Threads: 1}))
	return m
}

func accuracy(t *testing.T, m *models.Model, d data.Dataset[data.Example]) float64 {
	return Must(train.Evaluate(t.Context(), m, d, train.EvalConfig{Threads: 1})).Accuracy
}

func TestClassesMatchByName(t *testing.T) {
	all := photos(t, map[string]int{"bag": 0, "coat": 3, "sneaker": 6, "trouser": 9})
	some := photos(t, map[string]int{"sneaker": 6, "trouser": 9})
	m := trainedOn(t, all)
	for name, d := range map[string]data.Dataset[data.Example]{"all": all, "some": some, "a subset": data.Subset(some, []int{0, 20})} {
		if got := accuracy(t, m, d); got != 1 {
			t.Errorf("%s: accuracy %v", name, got)
		}
	}

	s := Must(train.Run(t.Context(), m, some, train.Config{Epochs: 2, BatchSize: 8, Threads: 1, Validation: some}))
	lastHalf := data.Subset(all, []int{24, 30, 36, 47}) // whose numbers are the model's own
	if s.Train.Accuracy != 1 || s.Validation.Accuracy != 1 || accuracy(t, m, lastHalf) != 1 {
		t.Errorf("after training on some classes: %+v, and accuracy %v", s, accuracy(t, m, lastHalf))
	}
}

func TestClassesThatDoNotMatch(t *testing.T) {
	m := trainedOn(t, photos(t, map[string]int{"bag": 0, "coat": 5}))

	withNew := photos(t, map[string]int{"coat": 5, "hat": 9})
	WantError(t, Err(train.Evaluate(t.Context(), m, withNew, train.EvalConfig{})), "model lacks: hat")
	WantError(t, Err(train.Run(t.Context(), m, withNew, train.Config{})), "model lacks: hat")
	WantError(t, Err(train.Run(t.Context(), m, Stripes(1), train.Config{Validation: withNew})), "validation", "lacks: hat")
	known := Must(train.Evaluate(t.Context(), m, train.MatchKnownClasses(&m.Info, withNew), train.EvalConfig{MaxSkips: 12}))
	if known.Samples != 12 || known.Accuracy != 1 {
		t.Errorf("the known class alone gave %+v", known)
	}

	others := photos(t, map[string]int{"a": 0, "b": 5, "c": 9})
	WantError(t, Err(train.Evaluate(t.Context(), m, others, train.EvalConfig{})), "3 classes (a, b, c)", "other names")

	var notices []string
	renamed := photos(t, map[string]int{"a": 0, "b": 5})
	s := Must(train.Run(t.Context(), m, renamed, train.Config{Epochs: 1, Notice: func(text string) { notices = append(notices, text) }}))
	if s.Train.Accuracy != 1 || len(notices) != 1 || !strings.Contains(notices[0], "a is taken for bag") {
		t.Errorf("by position: accuracy %v, and the notices %q", s.Train.Accuracy, notices)
	}

	m.Labels = nil // a model without names takes the data's own numbers, even if its folders are numbered otherwise
	if got := accuracy(t, m, photos(t, map[string]int{"1": 0, "2": 5})); got != 1 {
		t.Errorf("without names: accuracy %v", got)
	}
}

func TestTrainingRefusesAChangedCrop(t *testing.T) {
	m := tinyConvNet(0)
	m.Preprocess.Crop = 20
	WantError(t, Err(train.Run(t.Context(), m, Stripes(8), train.Config{})), "WithPreprocess")
	WantError(t, Err(train.Evaluate(t.Context(), m, Stripes(8), train.EvalConfig{})), "WithPreprocess")
}

func TestValidationMatchesTheTrainingDataOfAModelWithoutNames(t *testing.T) {
	all := photos(t, map[string]int{"bag": 0, "sneaker": 6, "trouser": 9})
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 20, Classes: 3}, 1))
	c := train.Config{Epochs: 15, BatchSize: 8, Threads: 1, Validation: photos(t, map[string]int{"sneaker": 6, "trouser": 9})}
	if s := Must(train.Run(t.Context(), m, all, c)); s.Validation.Accuracy != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestAnAddedClassStandsForANewOneInItsPlace(t *testing.T) {
	m := Must(trainedOn(t, photos(t, map[string]int{"bag": 0, "coat": 5})).WithClasses(3, 2, 0))
	grown := photos(t, map[string]int{"bag": 0, "coat": 5, "hat": 9})
	some := photos(t, map[string]int{"coat": 5, "hat": 9})
	s := Must(train.Run(t.Context(), m, grown, train.Config{Epochs: 15, BatchSize: 8, Threads: 1, Validation: some}))
	if got := accuracy(t, m, grown); got != 1 || s.Validation.Accuracy != 1 {
		t.Errorf("accuracy %v, after %+v", got, s)
	}
	shifted := photos(t, map[string]int{"apron": 9, "bag": 0, "coat": 5})
	WantError(t, Err(train.Run(t.Context(), m, shifted, train.Config{})), "lacks: apron", "Labels")

	m.Labels = []string{"0", "1", "2"} // digits are names like any other
	WantError(t, Err(train.Evaluate(t.Context(), m, some, train.EvalConfig{})), "other names")
}

func TestShardsMatchByName(t *testing.T) {
	m := trainedOn(t, photos(t, map[string]int{"bag": 0, "sneaker": 6, "trouser": 9}))
	dir, some := t.TempDir(), photos(t, map[string]int{"sneaker": 6, "trouser": 9})
	w := Must(wds.Create(dir, wds.WriterConfig{Labels: some.Labels()}))
	for row := range some.Len() {
		var file bytes.Buffer
		OK(some.ReadFile(row, &file))
		fields := []wds.Field{{Name: "png", Data: file.Bytes()}, {Name: "cls", Data: fmt.Append(nil, some.Class(row))}}
		OK(w.Write(&wds.Sample{Key: fmt.Sprint(row), Fields: fields}))
	}
	OK(w.Close())
	shards := Must(wds.Open(t.Context(), dir, wds.Config{CacheDir: t.TempDir()}))
	defer func() { OK(shards.Close()) }()
	if got := accuracy(t, m, shards.Examples(wds.Fields{})); got != 1 {
		t.Errorf("accuracy %v", got)
	}
}

func TestARunKeepsItsMatchingOfClasses(t *testing.T) {
	some := photos(t, map[string]int{"sneaker": 6, "trouser": 9})
	run := func(d data.Dataset[data.Example], c train.Config) error {
		m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 2, Classes: 3}, 1))
		m.Labels = []string{"bag", "sneaker", "trouser"}
		return Err(train.Run(t.Context(), m, d, c))
	}
	c := train.Config{Epochs: 1, Dir: t.TempDir(), DataID: "photos"}
	OK(run(struct{ data.Dataset[data.Example] }{some}, c)) // which hides the names
	WantError(t, run(some, c), "matching of classes is not set there, and by name")
}

func TestAModelThatCannotBeSavedIsRefusedBeforeItTrains(t *testing.T) {
	net := Must(nn.New(&nn.Linear{In: 28 * 28, Out: 10}, nn.Config{Input: []int{28 * 28}}))
	m := &models.Model{Net: net, Info: tinyConvNet(0).Info}
	Must(train.Run(t.Context(), m, Stripes(8), train.Config{Epochs: 1}))
	c := train.Config{Dir: t.TempDir(), Progress: func(train.Status) { t.Error("it took a step") }}
	WantError(t, Err(train.Run(t.Context(), m, Stripes(8), c)), "input must match its Preprocess")
}
