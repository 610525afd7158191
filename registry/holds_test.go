package registry_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
)

// seeded returns a model whose weights follow from a seed.
func seeded(seed int) *models.Model {
	return Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, uint64(seed)))
}

// nightly is the rule of a repeated job, whose models all pass the comparison.
var nightly = registry.Rule{Compare: byAccuracy.Compare, Once: true}

func worse(context.Context, *models.Model, *models.Model) (float64, float64, error) {
	return 0.25, 0.5, nil
}

// A history is a registry with the one name m.
type history struct {
	*testing.T
	registry.Registry
}

// newHistory returns one in which the seeds from 1 to n have gone live as those versions.
func newHistory(t *testing.T, n int) history {
	h := history{t, registry.Registry{Dir: t.TempDir()}}
	for seed := 1; seed <= n; seed++ {
		h.publish(seed, nightly, seed)
	}
	return h
}

func (h history) file(name string) string { return filepath.Join(h.Dir, "m", name) }

// publish checks the version that a model gets, and a part of each reason. With none, it must go live.
func (h history) publish(seed int, rule registry.Rule, version int, reasons ...string) {
	h.Helper()
	o := Must(h.Publish(h.Context(), "m", seeded(seed), rule))
	live, _ := h.Live("m")
	if o.Version != version || o.Promoted != (len(reasons) == 0) || o.Promoted != (live == version) ||
		!slices.EqualFunc(o.Reasons(), reasons, strings.Contains) {
		h.Fatalf("got %+v with the reasons %q, want version %d and %q", o, o.Reasons(), version, reasons)
	}
}

func TestAJudgeRefusesInWords(t *testing.T) {
	h := newHistory(t, 0)
	var faced []bool
	rule := nightly
	rule.Judge = func(_ context.Context, _, live *models.Model) (registry.Verdict, error) {
		faced = append(faced, live != nil)
		return registry.Verdict{Reasons: []string{"it lost\ncats", "it lost dogs"}, Figures: map[string]int{"cats": 3}}, nil
	}
	h.publish(1, rule, 1, "it lost cats", "it lost dogs")
	h.publish(2, nightly, 2)
	rule.Compare = worse
	h.publish(3, rule, 3, "it scores 0.2500, and version 2 scores 0.5000", "cats", "dogs")
	rule.Force = true
	h.publish(4, rule, 4)
	if !slices.Equal(faced, []bool{false, true, true}) {
		t.Errorf("the judge faced a live model: %v", faced)
	}
	for version, reasons := range map[int]int{1: 2, 3: 3, 4: 0} {
		if v := Must(h.Verdict("m", version)); len(v.Reasons) != reasons || v.Figures.(map[string]any)["cats"] != 3.0 {
			t.Errorf("version %d has the verdict %+v", version, v)
		}
	}

	rule = nightly
	rule.Judge = func(context.Context, *models.Model, *models.Model) (registry.Verdict, error) {
		return registry.Verdict{}, errors.New("no data")
	}
	h.publish(5, rule, 5, "could not be judged: no data")
}

func TestAnOutcomeEqualsItsLiteral(t *testing.T) {
	r := registry.Registry{Dir: t.TempDir()}
	first := Must(r.Publish(t.Context(), "m", scoring(2), force))
	second := Must(r.Publish(t.Context(), "m", scoring(1), byAccuracy))
	if first != (registry.Outcome{Version: 1, Promoted: true}) ||
		second != (registry.Outcome{Version: 2, Previous: 1, Score: 1, PreviousScore: 2}) {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestWhatWasRolledBackReturnsOnlyByHand(t *testing.T) {
	h, ctx := newHistory(t, 2), t.Context()
	Must(h.Rollback(ctx, "m"))
	forced := registry.Rule{Force: true, Once: true}
	h.publish(2, nightly, 2, "version 2, which was rolled back")
	h.publish(2, forced, 2, "rolled back")
	h.publish(2, byAccuracy, 3, "rolled back") // without Once, it is stored
	h.publish(4, nightly, 4)
	h.publish(2, nightly, 2, "rolled back")

	OK(h.Promote(ctx, "m", 2)) // which leaves version 4
	h.publish(4, nightly, 4, "rolled back")
	h.publish(5, nightly, 5)
	h.publish(2, nightly, 6)

	Must(h.Prune(ctx, "m", 0))
	h.publish(4, nightly, 4, "rolled back")
	if versions := Must(h.Versions("m")); !slices.Equal(versions, []int{5, 6}) {
		t.Errorf("the versions are %v", versions)
	}
	h.publish(4, force, 7)
}

// inInt8 returns a model whose one weight lies in its graph, as all those of a quantized ONNX file do.
func inInt8(weight int8) *models.Model {
	var b graph.Builder
	scale, zero := b.Const(tensor.Scalar[float32](1)), b.Const(tensor.Scalar[int8](0))
	w := b.Add(graph.Dequantize, nil, b.Const(tensor.Of([]int8{weight})), scale, zero)
	b.Output("y", b.Add(graph.Mul, nil, b.Input("x", tensor.F32, []int{1}, nil), w), nil)
	info := models.Info{Architecture: models.Architecture{Name: "m"}, Kind: models.TensorModel, Precision: models.Int8}
	return &models.Model{Info: info, Net: Must(link.NewNet(&b.Graph, nil)).(*nn.Net)}
}

func TestModelsInInt8AreToldApart(t *testing.T) {
	h, forced := newHistory(t, 0), registry.Rule{Force: true, Once: true}
	publish := func(weight int8, rule registry.Rule, version int, promoted bool) {
		t.Helper()
		if o := Must(h.Publish(t.Context(), "m", inInt8(weight), rule)); o.Version != version || o.Promoted != promoted {
			t.Errorf("the weight %d gave %+v", weight, o)
		}
	}
	publish(1, forced, 1, true)
	publish(2, forced, 2, true)
	Must(h.Rollback(t.Context(), "m"))
	publish(2, forced, 2, false)
	publish(3, registry.Rule{Once: true}, 3, false)
	publish(3, registry.Rule{Once: true}, 3, false)
	publish(4, forced, 4, true)
}

func TestARollbackHoldsBackTheSameInputs(t *testing.T) {
	h := newHistory(t, 1)
	rule := nightly
	rule.Inputs = "tuesday"
	h.publish(2, rule, 2)
	Must(h.Rollback(t.Context(), "m"))
	Must(h.Prune(t.Context(), "m", 0))
	h.publish(3, rule, 2, "the data and settings of version 2")
	rule.Inputs = "wednesday"
	h.publish(3, rule, 3)
}

func TestRollbacksOfTheRelease(t *testing.T) {
	// The release rewrites the pointer, and knows no other file.
	const rolledBack, pruned = `{"format":1,"version":1}`, `{"format":1,"version":1,"newest":2}`

	h := newHistory(t, 2)
	WriteFile(h.file("live.json"), []byte(pruned))
	OK(os.RemoveAll(h.Path("m", 2)))
	h.publish(2, nightly, 2, "rolled back")
	h.publish(3, nightly, 3)
	h.publish(2, nightly, 2, "rolled back")

	h = newHistory(t, 2)
	WriteFile(h.file("live.json"), []byte(rolledBack))
	for _, name := range []string{"holds.json", "1/verdict.json", "2/verdict.json"} {
		OK(os.Remove(h.file(name)))
	}
	h.publish(2, nightly, 2, "rolled back or never promoted")
	Must(h.Prune(t.Context(), "m", 0))
	forced := registry.Rule{Compare: nightly.Compare, Once: true, Force: true}
	h.publish(2, forced, 2, "rolled back or never promoted")
	forced.Compare = worse // so the release will have refused it
	h.publish(2, forced, 3)
}

func TestAVersionThatAKillLeftStoredMayGoLive(t *testing.T) {
	h := newHistory(t, 1)
	pointer, holds := Must(os.ReadFile(h.file("live.json"))), Must(os.ReadFile(h.file("holds.json")))
	h.publish(2, nightly, 2)
	WriteFile(h.file("live.json"), pointer)
	WriteFile(h.file("holds.json"), holds)
	h.publish(2, nightly, 2)
}

func TestAPinnedNameChangesOnlyByHand(t *testing.T) {
	h, ctx := newHistory(t, 2), t.Context()
	WantError(t, Err(h.Pin(ctx, "other")), "no live model")
	if version := Must(h.Pin(ctx, "m")); version != 2 {
		t.Errorf("pinned version %d", version)
	}
	h.publish(3, nightly, 3, "m is pinned to version 2")
	h.publish(3, nightly, 3, "pinned")
	h.publish(4, force, 4, "pinned")
	OK(h.Promote(ctx, "m", 3))
	Must(h.Prune(ctx, "m", 0))
	h.publish(5, nightly, 5, "pinned to version 3")
	Must(h.Unpin(ctx, "m"))
	h.publish(5, nightly, 6)
}

func TestDamagedHoldsStopAllButPeople(t *testing.T) {
	h, ctx := newHistory(t, 2), t.Context()
	OK(os.Truncate(h.file("holds.json"), 5))
	h.publish(3, force, 3, "holds.json")
	WantError(t, Err(h.Unpin(ctx, "m")), "damaged")
	Must(h.Rollback(ctx, "m"))
	h.publish(2, nightly, 4, "holds.json")
	OK(os.Remove(h.file("holds.json")))
	h.publish(5, nightly, 5)

	WriteFile(h.file("holds.json"), []byte(`{"format":2}`))
	WantError(t, Err(h.Rollback(ctx, "m")), "upgrade")
	WantError(t, Err(h.Publish(ctx, "m", seeded(6), force)), "upgrade")
}

func TestNoOrderOfEventsUndoesARollback(t *testing.T) {
	h, ctx, random := newHistory(t, 1), t.Context(), rand.New(rand.NewPCG(1, 2))
	seedOf, rejected, held := map[int]int{1: 1}, map[int]bool{}, 0
	for range 80 {
		live := Must(h.Live("m"))
		switch event := random.IntN(6); {
		case event == 0:
			Must(h.Prune(ctx, "m", 0))
		case event == 1 && Must(h.Previous("m")) != 0:
			rejected[seedOf[live]] = true
			delete(rejected, seedOf[Must(h.Rollback(ctx, "m"))])
		default:
			seed := 1 + random.IntN(len(seedOf)+1)
			if !rejected[seed] {
				seed = len(seedOf) + 1
			}
			o := Must(h.Publish(ctx, "m", seeded(seed), nightly))
			if o.Promoted == rejected[seed] {
				t.Fatalf("the seed %d gave %+v, after the rollbacks of %v", seed, o, rejected)
			}
			if seedOf[o.Version] = seed; !o.Promoted {
				held++
			}
		}
	}
	if held == 0 {
		t.Error("no model that was rolled back came again")
	}
}
