package models_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestInputMustMatchPreprocess(t *testing.T) {
	net := Must(nn.New(&nn.Linear{In: 4, Out: 2}, nn.Config{Input: []int{4}}))
	smallerCrop, moreChannels := small(1), small(1)
	smallerCrop.Preprocess.Crop = 20
	moreChannels.Preprocess.Mean, moreChannels.Preprocess.Std = []float64{0, 0, 0}, []float64{1, 1, 1}
	for name, m := range map[string]*models.Model{
		"no Preprocess":    {Net: net},
		"a net of vectors": {Net: net, Info: small(1).Info},
		"another crop":     smallerCrop,
		"other channels":   moreChannels,
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "out")
			image := &vision.Image{Width: 1, Height: 1, Channels: 1, Pix: []byte{0}}
			r := registry.Registry{Dir: t.TempDir()}
			for _, err := range []error{Err(m.Predict(image)), m.Save(dir), Err(r.Publish(t.Context(), "m", m, registry.Rule{}))} {
				WantError(t, err, "input must match its Preprocess", "WithPreprocess")
			}
			if _, err := os.Stat(dir); err == nil {
				t.Error("Save left a folder")
			}
			if versions, _ := r.Versions("m"); len(versions) > 0 {
				t.Errorf("Publish left the versions %v", versions)
			}
		})
	}
}

func TestOtherChangesToAModel(t *testing.T) {
	WantError(t, new(models.Model).Check(), "no Net")

	m := small(1)
	m.Architecture.Classes = 3
	WantError(t, m.Save(t.TempDir()), "each of 3 classes")

	m, dir := small(1), t.TempDir()
	m.Preprocess.Resize, m.Preprocess.Mean = 32, []float64{0.5} // the Net's input stays the same
	OK(m.Save(dir))
	if !same(Must(models.Load(dir)), m) {
		t.Error("the folder holds another model")
	}
}

func TestTraitsAgreeWithEachArchitecture(t *testing.T) {
	for _, name := range models.Names() {
		usual := traits.Of(models.Architecture{Name: name})
		OK(registry.CheckName(usual.ServedAs))
		for _, r := range []traits.Regimen{usual.FromScratch, usual.FineTune} {
			for _, s := range []traits.Setting{r.SGD.LR, r.AdamW.LR, r.Momentum} {
				if !(0 < s.Low && s.Low < s.High) || len(r.BatchSizes) == 0 {
					t.Errorf("%s has the regimen %+v", name, r)
				}
			}
		}
		for _, size := range usual.LayerSizes {
			Must(models.New(models.Architecture{Name: name, LayerSize: size}, 0))
		}
	}
	if got := traits.Of(models.Architecture{}).ServedAs; got != "mnist" {
		t.Errorf("the default architecture is served as %q", got)
	}
}
