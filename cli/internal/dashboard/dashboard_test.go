package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func follow(t testing.TB, file, content string) *tail {
	return &tail{path: WriteFile(filepath.Join(t.TempDir(), file), []byte(content)), newSummary: kinds[file].newSummary}
}

func (s *tail) all(q query) snapshot { return s.read(q, new(shelf), time.Now().Add(time.Hour)) }

func (s *tail) append(text string) {
	f := Must(os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND, 0))
	Must(f.WriteString(text))
	OK(f.Close())
}

func loss(step int, value float64) string {
	return fmt.Sprintf(`{"step":%d,"loss":%v}`+"\n", step, value)
}

func TestFollowsAFileThatChanges(t *testing.T) {
	s := follow(t, "metrics.jsonl", loss(1, 5)+`{"step":2,"lo`)
	want := func(when, points string, skipped int) {
		t.Helper()
		snap := s.all(query{})
		if got := fmt.Sprint(snap.Data.(runView).Curves["loss"]); got != points || snap.Skipped != skipped || snap.Progress != 1 {
			t.Errorf("%s: got %s in %+v, want %s with %d skipped", when, got, snap, points, skipped)
		}
	}
	want("torn", "[[1 5]]", 0)
	s.append("ss\":4}\r\n\n")
	want("completed", "[[1 5] [2 4]]", 0)
	s.append("oops\n" + strings.Repeat(" ", 2*maxLine) + loss(9, 9) + `{"step":3,"loss":"NaN","new":[]}` + "\n" + loss(4, 3))
	want("damaged", "[[1 5] [2 4] [4 3]]", 2)
	want("unchanged", "[[1 5] [2 4] [4 3]]", 2)
	OK(os.Truncate(s.path, int64(len(loss(1, 5)))))
	want("truncated", "[[1 5]]", 0)
	WriteFile(s.path, []byte(loss(1, 7)+loss(2, 6)))
	want("rewritten, and longer", "[[1 7] [2 6]]", 0)
	if OK(os.Remove(s.path)); s.all(query{}).Problem == "" {
		t.Error("a file that has gone is no problem")
	}
}

func TestALongRunIsThinnedAndReadInParts(t *testing.T) {
	const steps, spike = 50_000, 12_345
	var text strings.Builder
	for step := 1; step <= steps; step++ {
		text.WriteString(loss(step, 1+99*float64(max(0, 1-(step-spike)*(step-spike)))))
	}
	s := follow(t, "metrics.jsonl", text.String())
	if p := s.read(query{}, new(shelf), time.Time{}).Progress; p <= 0 || p >= 1 {
		t.Errorf("past its deadline, a read got to %v", p)
	}
	points := s.all(query{}).Data.(runView).Curves["loss"]
	if len(points) < maxRunPoints/2 || len(points) > maxRunPoints || points[len(points)-1][0] != steps {
		t.Fatalf("got %d points, up to %v", len(points), points[len(points)-1])
	}
	i := slices.IndexFunc(points, func(p []float64) bool { return p[0] >= spike })
	if want := []float64{12416, 1 + 99./128, 1, 100}; fmt.Sprintf("%.9f", points[i]) != fmt.Sprintf("%.9f", want) {
		t.Errorf("the spike became %v, want %v", points[i], want)
	}
}

const journal = `{"format":1,"minimize":true,"metric":"loss","scheduler":"asha","later":{}}
{"event":"start","trial":1,"config":{"lr":0.5}}
{"event":"report","trial":1,"step":1,"score":0.01}
{"event":"start","trial":1,"config":{"lr":0.5}}
{"event":"report","trial":1,"step":1,"score":2,"seconds":3}
{"event":"report","trial":1,"step":2,"score":"-Inf"}
{"event":"report","trial":1,"step":3,"score":3}
{"event":"end","trial":1,"state":"finished"}
{"event":"start","trial":2,"config":{"lr":0.1,"optimizer":"sgd"}}
{"event":"report","trial":2,"step":1,"score":1}
{"event":"end","trial":2,"state":"failed","reason":"out of memory"}
{"event":"start","trial":3,"config":{"lr":0.3}}
{"event":"report","trial":3,"step":1,"score":4}
{"event":"end","trial":3,"state":"stopped","reason":"worse"}
{"event":"exploit","trial":3,"step":{"from":1}}
{"event":"start","trial":4,"config":{"lr":10}}
{"event":"end","trial":4,"state":"paused"}
{"event":"report","trial":99,"step":1,"score":0}
`

func numbers(trials []trial) (all []int) {
	for _, t := range trials {
		all = append(all, t.Number)
	}
	return all
}

func TestSearch(t *testing.T) {
	s := follow(t, "journal.jsonl", journal)
	snap := s.all(query{})
	v := snap.Data.(searchView)
	got := fmt.Sprintln(snap.Skipped, v.Metric, v.Best.Number, v.Best.Score.value, v.Drawn[0].Points, v.States, v.Stops, v.Settings)
	if want := "0 loss 1 2 [[1 2] [3 3]] map[failed:1 finished:1 paused:1 stopped:1] map[1:1] [lr optimizer]\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	for q, want := range map[query][]int{
		{}:                             {1, 3, 4, 2},
		{page: 7}:                      {1, 3, 4, 2},
		{sort: "trial", reverse: true}: {4, 3, 2, 1},
		{sort: "config.lr"}:            {2, 3, 1, 4},
		{sort: "step"}:                 {4, 3, 2, 1},
		{sort: "state"}:                {2, 1, 4, 3},
		{state: "stopped", page: -1}:   {3},
		{state: "running"}:             nil,
	} {
		if got := numbers(s.all(q).Data.(searchView).Rows); !slices.Equal(got, want) {
			t.Errorf("%+v lists %v, want %v", q, got, want)
		}
	}
}

func TestALargeSearchHasASmallView(t *testing.T) {
	var text strings.Builder
	text.WriteString("{}\n")
	for n := 1; n <= 10_000; n++ {
		fmt.Fprintf(&text, `{"event":"start","trial":%d,"config":{"x":%[1]d}}
{"event":"report","trial":%[1]d,"step":1,"score":%d}
{"event":"end","trial":%[1]d,"state":"finished"}
`, n, n%7777)
	}
	s := follow(t, "journal.jsonl", text.String())
	v := s.all(query{}).Data.(searchView)
	if v.Total != 10_000 || v.Best.Number != 7776 || v.Drawn[0].Number != 7776 || v.Pages != 500 || len(v.Drawn) < 250 || len(v.Drawn) > 370 {
		t.Errorf("drew %d of %d trials, on %d pages, and the best is %+v", len(v.Drawn), v.Total, v.Pages, v.Best)
	}
	s.append(`{"event":"start","trial":10001}` + "\n")
	drawn := numbers(s.all(query{}).Data.(searchView).Drawn)
	fresh := slices.DeleteFunc(drawn, func(n int) bool { return slices.Contains(numbers(v.Drawn), n) })
	if !slices.Equal(fresh, []int{10001}) {
		t.Errorf("one more trial brought %v into the sample", fresh)
	}
}

func get(h http.Handler, url string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
	return w
}

func index(h http.Handler) string {
	var reply struct{ Entries []entry }
	OK(json.Unmarshal(get(h, "/api/index").Body.Bytes(), &reply))
	var names []string
	for _, e := range reply.Entries {
		names = append(names, e.Kind+" "+e.Name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func TestFindsRunsAndSearches(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{
		"a/metrics.jsonl", "a/b/c/metrics.jsonl", "a/.partial-1/metrics.jsonl", "a/d/metrics.jsonl/x", "m/.searches/s/journal.jsonl",
	} {
		WriteFile(path, []byte(loss(1, 1)))
	}
	for dirs, want := range map[string]string{
		"a":            "run a, run b/c",
		"m":            "search .searches/s",
		"a a/b m none": "run a, run a/b/c, search m/.searches/s",
	} {
		if got := index(New(Config{Dirs: strings.Fields(dirs)})); got != want {
			t.Errorf("in %s, found %q, want %q", dirs, got, want)
		}
	}

	h := New(Config{Dirs: []string{"a"}})
	for url, want := range map[string]int{
		"/": 200, "/assets/dashboard.js": 200, "/web/base.css": 200, "/api/run?name=b/c": 200,
		"/assets/": 404, "/api/search?name=b/c": 404, "/api/search?name=../m/.searches/s": 404, "/api/run?name=.partial-1": 404,
	} {
		if got := get(h, url).Code; got != want {
			t.Errorf("%s answers %d, want %d", url, got, want)
		}
	}
	OK(os.Rename("a/b", "a/e"))
	Eventually(t, "the moved run", func() bool { return index(h) == "run a, run e/c" })
}

// Whatever a file holds, its view can be encoded, and is the same if the file arrives in two parts.
func FuzzSource(f *testing.F) {
	f.Add(journal, uint(100))
	f.Add(string(Must(os.ReadFile("../../../compat/testdata/stored/tpe-search/journal.jsonl"))), uint(0))
	f.Add(loss(1, 1.7e308)+loss(2, -1.7e308)+`{"step":1e999}`+"\nnull\n[]\n", uint(9))
	path := filepath.Join(f.TempDir(), "lines")
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		cut %= uint(len(text) + 1)
		q := query{sort: "config.lr"}
		for _, kind := range kinds {
			parts, whole := &tail{path: path, newSummary: kind.newSummary}, &tail{path: path, newSummary: kind.newSummary}
			WriteFile(path, []byte(text[:cut]))
			parts.all(q)
			parts.append(text[cut:])
			if got, want := string(Must(json.Marshal(parts.all(q)))), string(Must(json.Marshal(whole.all(q)))); got != want {
				t.Errorf("in parts: %s\nwhole: %s", got, want)
			}
		}
	})
}
