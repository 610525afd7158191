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

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/searchdir"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const stored = "../../../compat/testdata/stored"

func TestStateOfASearch(t *testing.T) {
	s := follow(t, "journal.jsonl", `{"scheduler":"asha(grace 1, max 1073741824, factor 4)"}
{"event":"start","trial":1,"of":2}
`)
	want := func(state string) {
		t.Helper()
		v := s.all(query{}).Data.(searchView)
		if got := fmt.Sprint(v.State, v.States); got != state || v.Planned != 2 || v.Scheduler != "asha(grace 1, factor 4)" {
			t.Errorf("got %s of %d under %s, want %s", got, v.Planned, v.Scheduler, state)
		}
	}
	unlock := Must(atomicfile.TryLock(filepath.Dir(s.path)))
	want("runningmap[running:1]")
	unlock()
	want("interruptedmap[interrupted:1]")
	s.append(`{"event":"end","trial":1,"state":"failed"}` + "\n")
	want("failedmap[failed:1]")
	s.append(`{"event":"start","trial":1,"of":2}` + "\n" + `{"event":"end","trial":1,"state":"finished"}` + "\n")
	want("interruptedmap[finished:1]")
	s.append(`{"event":"start","trial":2,"of":2}` + "\n" + `{"event":"end","trial":2,"state":"finished"}` + "\n")
	want("finishedmap[finished:2]")
}

func TestFront(t *testing.T) {
	s := follow(t, "journal.jsonl", `{"others":[{"name":"ms","minimize":true}]}`+"\n")
	for i, p := range [][2]int{{9, 7}, {9, 5}, {4, 6}, {3, 1}} {
		s.append(fmt.Sprintf(`{"event":"start","trial":%d}
{"event":"report","trial":%[1]d,"step":1,"score":%d}
{"event":"end","trial":%[1]d,"state":"finished","numbers":{"ms":%[3]d}}
`, i+1, p[0], p[1]))
		s.all(query{}) // whose analysis must not outlast the next trial
	}
	for q, want := range map[query][]int{{}: {2, 1, 3, 4}, {state: "front"}: {2, 4}, {sort: "metric.ms"}: {4, 2, 3, 1}} {
		if got := numbers(s.all(q).Data.(searchView).Rows); !slices.Equal(got, want) {
			t.Errorf("%+v lists %v, want %v", q, got, want)
		}
	}
}

func TestTheOtherMetricsDecideBetweenEqualSteps(t *testing.T) {
	s := follow(t, "journal.jsonl", `{"others":[{"name":"ms","minimize":true}]}
{"event":"start","trial":1}
{"event":"report","trial":1,"step":1,"score":9,"numbers":{"ms":5}}
{"event":"report","trial":1,"step":2,"score":9,"numbers":{"ms":4}}
`)
	if best := s.all(query{}).Data.(searchView).Best; best.BestStep != 2 {
		t.Errorf("the best is %+v", best)
	}
}

func TestTheEndOfALog(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "logs", "trial-0001.log")
	for content, want := range map[string]logEnd{
		"a\r\n1%\r\x1b[1m2%\x1b[0m\n\x00\xff\n":  {Text: "a\n2%\n\ufffd"},
		strings.Repeat("a\n", 500) + "b":         {Text: strings.Repeat("a\n", maxLogLines-1) + "b", Cut: true},
		strings.Repeat("a", 2*maxLogBytes):       {Text: strings.Repeat("a", maxLogBytes), Cut: true},
		strings.Repeat("a", maxLogBytes) + "\nb": {Text: "b", Cut: true},
	} {
		want.File = WriteFile(path, []byte(content))
		if got := readLog(dir, 1); *got != want {
			t.Errorf("of %.40q, got %.80q, cut: %v", content, got.Text, got.Cut)
		}
	}
	if got := readLog(dir, 2); got != nil {
		t.Errorf("a trial without a log has %+v", got)
	}
	OK(os.Remove(path))
	OK(os.Symlink(WriteFile(filepath.Join(t.TempDir(), "other"), []byte("text")), path))
	if got := readLog(dir, 1); got.Text != "" || got.Problem == "" {
		t.Errorf("a link out of the search gave %+v", got)
	}
}

func TestStateOfARun(t *testing.T) {
	const epochEnd = `{"step":8,"epoch":1,"epoch_loss":2}` + "\n"
	for _, c := range []struct{ lines, config, want string }{
		{loss(8, 1) + epochEnd, `{"epochs":1}`, "finished 2"},
		{loss(8, 1) + epochEnd, `{"epochs":3,"max_steps":8}`, "finished 2"},
		{loss(8, 1) + epochEnd, `{"epochs":3}`, "interrupted 2"},
		{loss(8, 1) + epochEnd, `null`, "ended 2"},
		{epochEnd + loss(9, 1), `{"epochs":1}`, "interrupted 1"},
	} {
		s := follow(t, "metrics.jsonl", c.lines)
		WriteFile(filepath.Join(filepath.Dir(s.path), "model.json"), []byte(`{"config":`+c.config+`}`))
		if v := s.all(query{}).Data.(runView); fmt.Sprint(v.State, " ", v.Last["loss"]) != c.want {
			t.Errorf("%+v gave %+v", c, v)
		}
	}

	var released struct{ Data runView }
	OK(json.Unmarshal(get(New(Config{Dirs: []string{stored}}), "/api/run?name=sgd-run").Body.Bytes(), &released))
	if v := released.Data; v.State != finished || v.Settings["optimizer"] != "sgd" || v.Best["epochs"] != 1 {
		t.Errorf("a released run is %+v", v)
	}
}

func TestNights(t *testing.T) {
	dir := t.TempDir()
	OK(os.CopyFS(dir, os.DirFS(stored+"/folder-registry")))
	refused := searchdir.Path(dir, "mnist", "0123456789ab")
	OK(searchdir.Note(refused, searchdir.Night{Live: 2, From: 2, Version: 3, Done: true}))
	WriteFile(filepath.Join(refused, "journal.jsonl"), []byte(journal))
	WriteFile(filepath.Join(dir, "mnist", "3", "verdict.json"), []byte(`{"format":1,"reasons":["worse"]}`))

	var reply struct{ Entries []entry }
	OK(json.Unmarshal(get(New(Config{Dirs: []string{dir}}), "/api/index").Body.Bytes(), &reply))
	var got []string
	for _, e := range reply.Entries {
		n := e.Night
		got = append(got, fmt.Sprintln(n.Model, n.From, n.Scratch, n.Version, n.Fate, n.Reasons))
	}
	slices.Sort(got)
	want := "mnist 0 true 1 stored []\nmnist 1 false 2 live []\nmnist 2 false 0  []\nmnist 2 false 3 refused [worse]\n"
	if text := strings.Join(got, ""); text != want {
		t.Errorf("got\n%swant\n%s", text, want)
	}
}

func TestToken(t *testing.T) {
	h := New(Config{Dirs: []string{stored}, Token: "sesame"})
	for url, open := range map[string]bool{
		"/": true, "/web/token.js": true, "/api/index": false, "/api/search?name=tpe-search&trial=1": false,
	} {
		for _, token := range []string{"", "barley", "sesame"} {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, url, nil)
			r.Header.Set("Authorization", "Bearer "+token)
			want := http.StatusUnauthorized
			if open || token == "sesame" {
				want = http.StatusOK
			}
			if h.ServeHTTP(w, r); w.Code != want {
				t.Errorf("%s with %q answers %d, want %d", url, token, w.Code, want)
			}
		}
	}
}
