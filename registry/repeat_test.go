package registry_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/registry"
)

func TestRepeatingAKilledPublish(t *testing.T) {
	night := registry.Rule{Compare: byAccuracy.Compare, Once: true, Inputs: "photos"}
	for name, c := range map[string]struct {
		killed, repeated registry.Rule
		accuracy         float64
		damage           bool
		want             int
	}{
		"an import":                   {killed: force, repeated: force, accuracy: 1, want: 2},
		"a night":                     {killed: night, repeated: night, accuracy: 1, want: 2},
		"another model":               {killed: force, repeated: force, accuracy: 0.9, want: 3},
		"a version that was refused":  {repeated: force, accuracy: 1, want: 3},
		"a version that is not whole": {killed: force, repeated: force, accuracy: 1, damage: true, want: 3},
	} {
		r, ctx := registry.Registry{Dir: t.TempDir()}, t.Context()
		Must(r.Publish(ctx, "m", scoring(0), force))
		before := map[string][]byte{}
		for _, path := range Must(filepath.Glob(filepath.Join(r.Dir, "m", "*.json"))) {
			before[path] = Must(os.ReadFile(path))
		}
		Must(r.Publish(ctx, "m", scoring(1), c.killed))
		for path, text := range before { // as a kill would leave them
			WriteFile(path, text)
		}
		if c.damage {
			OK(os.Truncate(filepath.Join(r.Path("m", 2), "model.safetensors"), 5))
		}

		o := Must(r.Publish(ctx, "m", scoring(c.accuracy), c.repeated))
		if versions := Must(r.Versions("m")); !o.Promoted || Must(r.Live("m")) != c.want || len(versions) != c.want {
			t.Errorf("%s gave %+v and the versions %v, want %d live", name, o, versions, c.want)
		}
	}
}
