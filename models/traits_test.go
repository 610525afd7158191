package models_test

import (
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// An exported file spells attention out, and must be judged as its source is.
func TestTheGraphOfAnyOtherModelChoosesItsRate(t *testing.T) {
	const wide = 1 << 13
	attend := nn.Func(func(x nn.Value) nn.Value {
		tokens := x.Reshape(2, 4, wide/8)
		return tokens.Attention(tokens, tokens).Flatten()
	})
	for name, c := range map[string]struct {
		width  int
		middle nn.Module
		rate   float64
	}{
		"small":      {8, &nn.LayerNorm{Shape: []int{8}}, 1e-3},
		"attention":  {wide, attend, 2e-5},
		"layer norm": {wide, &nn.LayerNorm{Shape: []int{wide}}, 1e-4},
		"batch norm": {wide, &nn.BatchNorm{Channels: wide}, 1e-3},
		"no norm":    {wide, nn.Func(nn.Value.ReLU), 1e-4},
	} {
		module := nn.Sequential{
			nn.Func(nn.Value.Flatten), &nn.Linear{In: 64, Out: c.width}, c.middle, &nn.Linear{In: c.width, Out: 3},
		}
		m, file := Must(models.Custom("own", module, grey8, 1)), filepath.Join(t.TempDir(), "own.onnx")
		OK(m.Export(file))
		for _, m := range []*models.Model{m, Must(models.Open(t.Context(), file, models.OpenConfig{}))} {
			if got := traits.OfModel(m).FineTune.AdamW.LR.Default; got != c.rate {
				t.Errorf("%s, as %s: the rate is %v, want %v", name, m.Architecture.Name, got, c.rate)
			}
		}
	}
}
