package registry_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
)

func scoring(accuracy float64) *models.Model {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, 0))
	m.Metrics = map[string]float64{"accuracy": accuracy}
	return m
}

var byAccuracy = registry.Rule{Compare: func(_ context.Context, a, b *models.Model) (float64, float64, error) {
	return a.Metrics["accuracy"], b.Metrics["accuracy"], nil
}}

func TestPromotion(t *testing.T) {
	r, ctx := registry.Registry{Dir: filepath.Join(t.TempDir(), "new")}, t.Context()
	if _, err := r.Live("m"); !errors.Is(err, registry.ErrNoLive) {
		t.Errorf("got %v, want ErrNoLive", err)
	}
	for i, c := range []struct {
		accuracy float64
		rule     registry.Rule
		live     int
	}{
		{0, registry.Rule{}, 1}, // an accuracy of 0 is still a model
		{0.5, byAccuracy, 2},
		{0.4, byAccuracy, 2},
		{0.5, byAccuracy, 4},
		{0.9, registry.Rule{}, 4},
		{0.1, registry.Rule{Compare: byAccuracy.Compare, Force: true}, 6},
	} {
		o := Must(r.Publish(ctx, "m", scoring(c.accuracy), c.rule))
		if live := Must(r.Live("m")); o.Version != i+1 || live != c.live || o.Promoted != (live == i+1) {
			t.Errorf("publishing %v gave %+v, and version %d is live", c.accuracy, o, live)
		}
	}
	OK(r.Promote(ctx, "m", 3))
	for _, want := range []int{6, 4, 2, 1} {
		if got := Must(r.Rollback(ctx, "m")); got != want || Must(r.Live("m")) != want {
			t.Errorf("rolled back to %d, want %d", got, want)
		}
	}
	WantError(t, Err(r.Rollback(ctx, "m")), "before version 1")
	WantError(t, r.Promote(ctx, "m", 7), "version 7 of m cannot go live: it is not stored, and the newest is")
	WantError(t, r.Promote(ctx, "other", 1), "no model named other")
	WantError(t, Err(registry.Load(r.Dir)), "whole registry")
	for _, name := range []string{"", "..", "a/b", ".hidden", "a b", "metrics"} {
		WantError(t, Err(r.Publish(ctx, name, scoring(1), byAccuracy)), "the name")
	}
}

func TestDamageCostsNoWinner(t *testing.T) {
	for _, file := range []string{"1/model.safetensors", "live.json"} {
		r := registry.Registry{Dir: t.TempDir()}
		Must(r.Publish(t.Context(), "m", scoring(0), byAccuracy))
		OK(os.Truncate(filepath.Join(r.Dir, "m", file), 5))
		o := Must(r.Publish(t.Context(), "m", scoring(1), byAccuracy))
		WantError(t, o.NotCompared, filepath.Base(file))
		OK(r.Promote(t.Context(), "m", 2))
		if o.Promoted || Must(registry.Load(filepath.Join(r.Dir, "m"))).Metrics["accuracy"] != 1 {
			t.Errorf("with %s damaged, got %+v", file, o)
		}
	}
}

func TestWhatCannotAnswerNeverGoesLive(t *testing.T) {
	r := registry.Registry{Dir: t.TempDir()}
	for _, bad := range []float32{float32(math.NaN()), 3e38} {
		m := scoring(1)
		weights := Must(m.Net.Weights())
		for _, name := range []string{"fc.bias", "out.weight"} {
			Must(tensor.Values[float32](weights[name]))[0] = bad
		}
		OK(m.Net.SetWeights(weights))
		WantError(t, Err(r.Publish(t.Context(), "m", m, registry.Rule{Force: true})), "not finite")
	}
}

func TestALaterFormatIsNotWrittenOver(t *testing.T) {
	r := registry.Registry{Dir: t.TempDir()}
	Must(r.Publish(t.Context(), "m", scoring(0), force))
	WriteFile(filepath.Join(r.Dir, "m", "live.json"), []byte(`{"format":2}`))
	WantError(t, r.Promote(t.Context(), "m", 1), "upgrade")
	WantError(t, Err(r.Publish(t.Context(), "m", scoring(0), force)), "upgrade")
}

func TestPublishersTakeTurns(t *testing.T) {
	r := registry.Registry{Dir: t.TempDir()}
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() { Must(r.Publish(t.Context(), "m", scoring(float64(i)), byAccuracy)) })
	}
	all.Wait()
	versions, live := Must(r.Versions("m")), Must(registry.Load(filepath.Join(r.Dir, "m")))
	if len(versions) != 8 || live.Metrics["accuracy"] != 7 {
		t.Errorf("the versions are %v, and the live one scores %v", versions, live.Metrics)
	}
}

func TestAKillLeavesAGoodVersionLive(t *testing.T) {
	const variable = "REGISTRY_TEST_PUBLISH_TO"
	if dir := os.Getenv(variable); dir != "" {
		m := scoring(1)
		for range 10_000 {
			fmt.Println(Must(registry.Registry{Dir: dir}.Publish(t.Context(), "m", m, registry.Rule{Force: true})).Version)
		}
		return
	}
	r, random := registry.Registry{Dir: t.TempDir()}, rand.New(rand.NewPCG(1, 1))
	for range 30 {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+r.Dir)
		lines := bufio.NewScanner(Must(cmd.StdoutPipe()))
		OK(cmd.Start())
		var published int
		for first := true; lines.Scan(); first = false {
			Must(fmt.Sscan(lines.Text(), &published))
			if first {
				time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
				OK(cmd.Process.Kill())
			}
		}
		_ = cmd.Wait() // it was killed
		if live := Must(r.Live("m")); live != published && live != published+1 {
			t.Fatalf("version %d is live, after %d was published", live, published)
		}
		Must(registry.Load(filepath.Join(r.Dir, "m")))
	}
	for _, v := range Must(r.Versions("m")) {
		Must(models.Load(r.Path("m", v)))
	}
	if litter := Must(filepath.Glob(filepath.Join(r.Dir, "m", ".partial*"))); len(litter) > 1 {
		t.Errorf("partial files pile up: %v", litter)
	}
}
