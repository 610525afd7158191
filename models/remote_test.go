package models_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/storekit"
	"github.com/gaggle-ml/gaggle/models"
	_ "github.com/gaggle-ml/gaggle/objectstore"
)

func TestOpenAURL(t *testing.T) {
	dir := t.TempDir()
	store := storekit.Serve(t, dir)
	roots := append([]string{store.URL}, storekit.Roots...)
	weightsAt := func(spec string) any {
		return Must(Must(models.Open(t.Context(), spec, models.OpenConfig{})).Net.Weights())
	}
	OK(os.Mkdir(filepath.Join(dir, "exported"), 0o777))
	for seed := range uint64(2) { // the second replaces each file with one of the same size
		m := Must(models.New(models.Architecture{Name: "convnet", Classes: 2, LayerSize: 4}, seed))
		OK(m.Save(filepath.Join(dir, "saved")))
		OK(m.Export(filepath.Join(dir, "exported", "model.onnx")))
		OK(Must(models.Open(t.Context(), dir+"/exported", models.OpenConfig{})).Save(filepath.Join(dir, "graph")))

		for _, name := range strings.Fields("saved/ saved/model.safetensors exported/ exported/model.onnx graph/") {
			for _, root := range roots {
				if !reflect.DeepEqual(weightsAt(root+"/"+name), weightsAt(dir+"/"+name)) {
					t.Errorf("%s/%s has other weights", root, name)
				}
			}
		}
	}
	weightsAt("gs://bucket/saved")

	WriteFile(filepath.Join(dir, "saved", "model.safetensors"), []byte("damaged"))
	for _, root := range roots {
		for name, want := range map[string]string{
			"saved/":                  "saved/model.safetensors is truncated",
			"saved/model.safetensors": "saved/model.safetensors",
			"none.onnx":               "none.onnx: the server answered 404",
			"none/":                   "none is not a model folder",
		} {
			WantError(t, Err(models.Open(t.Context(), root+"/"+name, models.OpenConfig{})), root+"/"+want)
		}
	}
	secret := store.URL + "/saved/?key=hunter2"
	if err := Err(models.Open(t.Context(), secret, models.OpenConfig{})); strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}
