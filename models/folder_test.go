package models_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func small(seed uint64) *models.Model {
	return Must(models.New(models.Architecture{Name: "convnet", LayerSize: 5, Classes: 2}, seed))
}

func same(a, b *models.Model) bool {
	return reflect.DeepEqual(a.Info, b.Info) && reflect.DeepEqual(Must(a.Net.Weights()), Must(b.Net.Weights()))
}

func TestSaveAndLoad(t *testing.T) {
	dir, m, day := filepath.Join(t.TempDir(), "new", "folder"), small(1), 0
	m.Labels, m.Day, m.Metrics = []string{"cat", "dög"}, &day, map[string]float64{"accuracy": 0}
	OK(small(2).Save(dir))
	OK(m.Save(dir))
	if entries := Must(os.ReadDir(dir)); !same(Must(models.Load(dir)), m) || len(entries) != 2 {
		t.Errorf("the folder holds another model, in %v", entries)
	}

	path := filepath.Join(dir, "model.json") // as an editor on Windows saves it
	WriteFile(path, append([]byte("\ufeff"), bytes.ReplaceAll(Must(os.ReadFile(path)), []byte("\n"), []byte("\r\n"))...))
	if !same(Must(models.Load(dir)), m) {
		t.Error("a BOM and CRLF changed the model")
	}
}

func TestASaveThatIsCutShortLosesNothing(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	OK(small(1).Save(dir))
	OK(small(2).Save(other))
	place := func(from, to string) {
		WriteFile(filepath.Join(dir, to), Must(os.ReadFile(filepath.Join(other, from))))
	}
	expect := func(when string, seed uint64) {
		if !same(Must(models.Load(dir)), small(seed)) {
			t.Errorf("%s, the folder does not hold model %d", when, seed)
		}
	}
	place("model.safetensors", ".next.safetensors")
	expect("once the weights are aside", 1)
	place("model.json", "model.json")
	expect("once the description is replaced", 2)
	OK(small(3).Save(dir))
	expect("after another save", 3)
}

func TestBadFolders(t *testing.T) {
	for want, damage := range map[string][3]string{
		"checksum":                {"model.safetensors", "F32", "I32"},
		"model.json: damaged":     {"model.json", "}", ""},
		"upgrade Gaggle":          {"model.json", `"format": 1`, `"format": 3`},
		`"mine" is not a built-i`: {"model.json", "convnet", "mine"},
		"misshapen fc.weight":     {"model.json", `"layer_size": 5`, `"layer_size": 6`},
		"has shape [-2 5]":        {"model.json", `"classes": 2`, `"classes": -2`},
		"1 labels for 2 classes":  {"model.json", `"format"`, `"labels": ["a"], "format"`},
		"positive deviation":      {"model.json", "0.3081", "0"},
	} {
		dir := t.TempDir()
		OK(small(1).Save(dir))
		path := filepath.Join(dir, damage[0])
		WriteFile(path, bytes.Replace(Must(os.ReadFile(path)), []byte(damage[1]), []byte(damage[2]), 1))
		WantError(t, Err(models.Load(dir)), want, dir)
	}
	WantError(t, Err(models.Load(t.TempDir())), "not a model folder")
}

func TestSizesAreReadFromWeights(t *testing.T) {
	weights := Must(small(1).Net.Weights())
	if !same(Must(models.FromWeights("convnet", weights)), small(1)) {
		t.Error("got another model")
	}
	delete(weights, "out.weight")
	WantError(t, Err(models.FromWeights("convnet", weights)), "missing out.weight")
}

func TestANewClassKeepsTheOldOutputs(t *testing.T) {
	m := Must(models.New(models.Architecture{Name: "convnet", Classes: 2, LayerSize: 8}, 1))
	m.Labels = []string{"cat", "dog"}
	grown := Must(m.WithClasses(3, 2, 2))
	before, after := Must(m.Net.Weights()), Must(grown.Net.Weights())
	for name, old := range before {
		if !bytes.HasPrefix(after[name].Bytes(), old.Bytes()) {
			t.Errorf("%s changed", name)
		}
	}
	if grown.Label(1) != "dog" || grown.Label(2) != "2" || after["out.weight"].Shape()[0] != 3 {
		t.Errorf("got %+v", grown.Info)
	}
	fresh := Must(Must(m.WithClasses(2, 0, 2)).Net.Weights())
	if bytes.Equal(fresh["out.weight"].Bytes(), before["out.weight"].Bytes()) || !bytes.Equal(fresh["fc.weight"].Bytes(), before["fc.weight"].Bytes()) {
		t.Error("want only the last layer to be new")
	}
}
