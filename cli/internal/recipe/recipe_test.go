package recipe

import (
	"testing"

	"github.com/gaggle-ml/gaggle/models"
)

// Stored searches are found by these digests, which are the release's.
func TestDigestNeverChanges(t *testing.T) {
	plain := Default(10)
	full := Default(3)
	full.Architecture = models.Architecture{Name: "resnet18", Classes: 7, LayerSize: 5}
	full.Images = Images{Resize: 40, Crop: 32, Mean: []float64{0.1, 0.2, 0.3}, Std: []float64{0.5}}
	full.AdamW, full.Clip, full.Schedule, full.WarmUp, full.Floor = true, 2, "cosine", 9, 0.25
	full.Augmentation.Crop.Scale, full.Augmentation.Crop.Ratio = [2]float64{0.5, 1}, [2]float64{1, 2}
	full.NoFlip, full.NoAugment = true, true
	full.Accumulate, full.LabelSmoothing, full.Freeze, full.NoShuffle = 2, 0.05, []string{"conv1", "bn1"}, true

	got := plain.Digest(map[string]bool(nil), "") + " " + full.Digest(map[string]bool{"lr": true, "momentum": false}, "lr: 1")
	if want := "7a3463361c7b 534209e2cb48"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
