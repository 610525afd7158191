package models_test

import (
	"maps"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func convNetWeights(classes int, seed uint64) stateDict {
	a := models.Architecture{Name: "convnet", Classes: classes, LayerSize: 4}
	return Must(Must(models.New(a, seed)).Net.Weights())
}

func prefixed(prefix string, weights stateDict) stateDict {
	all := stateDict{}
	for name, w := range weights {
		all[prefix+name] = w
	}
	return all
}

// openParts opens a file that holds some state dicts, and returns the notices too.
func openParts(t *testing.T, parts ...stateDict) (m *models.Model, said string, err error) {
	all := stateDict{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	path := filepath.Join(t.TempDir(), "last.safetensors")
	OK(safetensors.WriteFile(path, all))
	m, err = models.Open(t.Context(), path, models.OpenConfig{Notice: func(text string) { said += text }})
	return m, said, err
}

func TestTheNetworkIsFoundInACheckpoint(t *testing.T) {
	net, other := convNetWeights(3, 1), convNetWeights(3, 2)
	loss := stateDict{"criterion.weight": tensor.Of([]float32{1, 2, 3}, 3)}
	for _, prefix := range []string{"model.", "net._orig_mod.", "module.model.backbone.", "schema."} {
		m, said, err := openParts(t, prefixed(prefix, net), prefixed("model_ema.module.", other), loss)
		OK(err)
		if !reflect.DeepEqual(Must(m.Net.Weights()), net) || !strings.Contains(said, "criterion.weight, model_ema.*.") {
			t.Errorf("under %s it found other weights, or said %q", prefix, said)
		}
	}

	for want, beside := range map[string]stateDict{
		"unexpected criterion.weight":          prefixed("net.", loss),
		"--rename net.= or --rename teacher.=": prefixed("teacher.", other),
		"probe lies beside":                    {"probe.weight": tensor.Of(make([]float32, 6), 2, 3)},
	} {
		_, said, err := openParts(t, prefixed("net.", net), loss, beside)
		WantError(t, err, want)
		if said != "" {
			t.Errorf("before its error it said %q", said)
		}
	}
}
