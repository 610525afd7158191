package tune

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// drawn returns the settings of the first trials.
func drawn(space string, searcher Searcher, trials int) (all []map[string]any) {
	study := Study[map[string]any]{Space: Must(parseSpace([]byte(space))), Searcher: searcher}
	for trial := 1; trial <= trials; trial++ {
		config, _ := study.draw(trial, nil)
		all = append(all, config)
	}
	return all
}

func TestDiscreteKinds(t *testing.T) {
	for spec, want := range map[string]string{
		"{int: [-1, 1]}":              "-1 0 1",
		"{randint: [1, 3]}":           "1 2",
		"{logint: [1, 3]}":            "1 2 3",
		"{lograndint: [1, 3]}":        "1 2",
		"{qrandint: [1, 6, 2]}":       "2 4 6",
		"{quniform: [0, 0.3, 0.1]}":   "0 0.1 0.2 0.3",
		"{qloguniform: [1, 30, 10]}":  "10 20 30",
		"{choice: [1e-4, a, [1, 2]]}": "1e-4 [1,2] a",
		"[1.0, 010, 2024-05-01, .5]":  "0.5 010 1.0 2024-05-01",
		"[&a {k: 2.0}, {<<: *a}]":     `{"k":2.0}`,
		"{grid_search: [true, null]}": "null true",
		"{uniform: [2, 2]}":           "2",
		"[16, 32]":                    "16 32",
		"adam":                        "adam",
	} {
		seen := map[string]bool{}
		for _, config := range drawn("x: "+spec, Random, 200) {
			seen[formatValue(config["x"])] = true
		}
		if got := strings.Join(slices.Sorted(maps.Keys(seen)), " "); got != want {
			t.Errorf("%s drew %s, want %s", spec, got, want)
		}
	}
}

func TestContinuousKinds(t *testing.T) {
	for space, want := range map[string][3]float64{ // the least, the median and the greatest
		"x: {uniform: [-1, 3]}":                      {-1, 1, 3},
		"\ufeffx:\r\n  log_uniform: [1e-4, '1']\r\n": {1e-4, 1e-2, 1},
		"{\n\t\"x\": {\"loguniform\": [1e-4, 1]}}":   {1e-4, 1e-2, 1},
	} {
		var values []float64
		for _, config := range drawn(space, Random, 1000) {
			values = append(values, config["x"].(float64))
		}
		if slices.Sort(values); values[0] < want[0] || values[450] > want[1] || values[550] < want[1] || values[999] > want[2] {
			t.Errorf("%q drew from %v through %v to %v, want %v", space, values[0], values[500], values[999], want)
		}
	}
}

func TestGrids(t *testing.T) {
	for searcher, space := range map[Searcher]string{
		Random:     "a: {grid: [1, 2]}\nb: {grid: [x, y, z]}\nc: [5, 6]",
		Exhaustive: "a: [1, 2]\nb: {grid: [x, y, z]}\nc: {uniform: [0, 1]}",
	} {
		var got []string
		for _, config := range drawn(space, searcher, 7) {
			got = append(got, formatValue(config["a"])+formatValue(config["b"]))
		}
		cells := Must(Study[map[string]any]{Space: Must(parseSpace([]byte(space))), Searcher: searcher}.Cells())
		if want := strings.Fields("1x 2x 1y 2y 1z 2z 1x"); !slices.Equal(got, want) || cells != 6 {
			t.Errorf("searcher %q went through %v of %d cells, want %v of 6", searcher, got, cells, want)
		}
	}
}

var badSpaces = map[string]string{
	"lr: {normal: [0, 1]}":            "there is no kind",
	"lr: {uniform: 1}":                "needs a list",
	"lr: {uniform: [1]}":              "needs [low, high]",
	"lr: {uniform: [1, 0]}":           "from low to high",
	"lr: {uniform: [0, .inf]}":        "finite",
	"lr: {uniform: [0, one]}":         "found one",
	"lr: {loguniform: [0, 1]}":        "above 0",
	"lr: {int: [0, 1.5]}":             "whole",
	"lr: {randint: [1, 1]}":           "upper bound",
	"lr: {quniform: [0, 1, 0]}":       "step",
	"lr: {quniform: [0.1, 0.2, 1]}":   "step",
	"lr: {choice: []}":                "nothing to choose",
	"lr: [.nan]":                      "not a plain value",
	"lr: {low: 0, high: 1}":           "one kind",
	"lr:":                             "one kind",
	"lr: tune.loguniform(0.001, 0.1)": "only text",
	"lr: choice([1, 2])":              "only text",
	"lr: 1\nlr: 2":                    "already",
	`{"lr": 1, "lr": 2}`:              "duplicate",
}

func TestAMistakeNamesItsKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "space")
	for space, want := range badSpaces {
		WantError(t, Err(ReadSpace(WriteFile(path, []byte(space)))), path, `"lr"`, want)
	}
	for space, want := range map[string][]string{
		"": {"expected names"},
		"{\"n\": 1,\n \"lr\": {\"uniform\": [0, 1}}": {"line 2", "/lr/uniform"},
		"// rates\n{\"lr\": [1, 2]}":                 {"line 1", "'/'"},
		"lr: {uniform:[0, 1]}":                       {`a space after "uniform:"`},
		"lr: 1\n---\nn: 2":                           {"one YAML document"},
	} {
		WantError(t, Err(ReadSpace(WriteFile(path, []byte(space)))), want...)
	}
}

func TestAliasesCountTowardsTheSize(t *testing.T) {
	nested := func(letters, copies int) []byte {
		list := func(alias string) string { return "[" + strings.Repeat(alias+", ", copies) + "]\n" }
		return []byte("a: &a " + strings.Repeat("x", letters) + "\nb: &b " + list("*a") + "c: " + list("*b"))
	}
	WantError(t, Err(parseSpace(nested(200_000, 60))), "16 MiB once its aliases are expanded")
	WantError(t, Err(parseSpace([]byte("a: &a [*a]"))), "contains itself")
	if got := formatValue(drawn(string(nested(2, 2)), Random, 1)[0]["c"]); got != `["xx","xx"]` {
		t.Errorf("modest aliases gave %s", got)
	}
}

func FuzzSpace(f *testing.F) {
	f.Add([]byte("a: {qloguniform: [1, 30, 10]}\nb: {grid: [1, x]}\nc: {int: [1, 3]}"))
	for space := range badSpaces {
		f.Add([]byte(space))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		space, err := parseSpace(text)
		for trial := 1; err == nil && trial <= 3; trial++ {
			config, d := Study[map[string]any]{Space: space}.draw(trial, nil)
			if _, err := json.Marshal(config); err != nil || d.err != nil {
				t.Fatalf("a space that was accepted drew %v: %v, %v", config, d.err, err)
			}
		}
	})
}
