package recipe

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
)

// suited returns the recipe for a model after some flags, whose values set gives.
func suited(m *models.Model, trained bool, flags string, set func(*Recipe)) Recipe {
	r := Default(3)
	r.Asked = map[string]bool{}
	for _, name := range strings.Fields(flags) {
		r.Asked[name] = true
	}
	if set != nil {
		set(&r)
	}
	OK(r.Suit(m, trained))
	return r
}

func TestReleasedDefaultsStay(t *testing.T) {
	for _, name := range []string{"convnet", "resnet18"} {
		m := Must(models.New(models.Architecture{Name: name}, 0))
		sgd, adamW := Default(3), Default(3)
		adamW.AdamW, adamW.LR, adamW.WeightDecay = true, 0.001, 0.01
		for _, trained := range []bool{false, true} {
			if r := suited(m, trained, "", nil); r.Digest() != sgd.Digest() {
				t.Errorf("%s: %s", name, r.Describe(64))
			}
			if r := suited(m, trained, "optimizer", func(r *Recipe) { r.AdamW = true }); r.Digest() != adamW.Digest() {
				t.Errorf("%s: %s", name, r.Describe(64))
			}
		}
	}
}

func TestFlagsWin(t *testing.T) {
	m := Must(models.New(models.Architecture{Name: "mobilenetv3_small_100", Classes: 2}, 0))
	for flags, c := range map[string]struct {
		set  func(*Recipe)
		want string
	}{
		"":             {nil, "AdamW: rate 0.001 (0.002 for the last layer), weight decay 0.05 on matrices, cosine schedule, warm-up of 5 steps, clipping at 1, crop"},
		"lr":           {func(r *Recipe) { r.LR = 0.5 }, "AdamW: rate 0.5, weight"},
		"head_lr":      {func(r *Recipe) { r.HeadLR = 0.5 }, "rate 0.001 (0.5 for the last layer)"},
		"optimizer":    {nil, "SGD: rate 0.01 (0.01 for the last layer), momentum 0.9, weight decay 0.0001 on matrices, constant schedule, crop"},
		"momentum":     {func(r *Recipe) { r.Momentum = 0 }, "momentum 0, "},
		"weight_decay": {func(r *Recipe) { r.WeightDecay = 0 }, "weight decay 0, "},
		"crop_scale":   {func(r *Recipe) { r.Augmentation.Crop.Scale = [2]float64{0.2, 1} }, "crop scale 0.2 to 1"},

		"decay schedule warmup_steps clip no_augment": {func(r *Recipe) { r.NoAugment = true }, "weight decay 0.05, constant schedule."},
		"head_only head_lr":                           {func(r *Recipe) { r.HeadOnly, r.HeadLR = true, 0.5 }, "AdamW: rate 0.5, weight"},
	} {
		r := suited(m, true, flags, c.set)
		if got := r.Describe(320); !strings.Contains(got, c.want) {
			t.Errorf("with %q: got %q, want %q in it", flags, got, c.want)
		}
	}

	// A space's settings win too.
	r := suited(m, true, "", nil)
	o := r.optimizer(10).(optim.AdamW)
	if o.Groups.LR["classifier.bias"] != 0.002 || o.Schedule != (optim.Cosine{Steps: 30, WarmUp: 5}) {
		t.Errorf("got %+v with %+v", o, o.Groups)
	}
	drawn := Must(r.With(map[string]any{"lr": 0.5, "warmup-steps": 0}))
	if o = drawn.optimizer(10).(optim.AdamW); len(o.Groups.LR) != 0 || o.Schedule != (optim.Cosine{Steps: 30}) {
		t.Errorf("got %+v with %+v", o, o.Groups)
	}
	WantError(t, Err(r.With(map[string]any{"momentum": 0.5})), "needs --optimizer sgd")
}
