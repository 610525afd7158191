package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// A listedVersion is a line of gaggle models list.
type listedVersion struct {
	Version      int
	Live, Pinned bool
	RolledBack   bool `json:"rolled_back"`
	Reasons      []string
}

func (s *shell) listVersions() (all []listedVersion) {
	for line := range strings.Lines(s.run("models list --model-dir r --json").stdout.String()) {
		var v listedVersion
		OK(json.Unmarshal([]byte(line), &v))
		all = append(all, v)
	}
	return all
}

func (s *shell) glob(pattern string) []string { return Must(filepath.Glob(s.path(pattern))) }

func TestNightsKeepToRollbacksAndPins(t *testing.T) {
	s := newShell(t)
	const tune = "tune --data d --model-dir r --trials 2 --epochs 2 --repeatable --force "
	const night = tune + "--from-existing"
	s.pets("d", 20)
	s.run(tune + "--layer-size 8")
	s.pets("d", 30)
	s.run(night)
	s.prints("models rollback --model-dir r", "Version 1 ")

	OK(os.RemoveAll(s.path("r/.searches")))
	if r := s.night(night, "version 2, which was rolled back"); r.Promoted || r.Version != 2 {
		t.Errorf("the night after the rollback gave %+v", r)
	}
	if all := s.listVersions(); len(all) != 2 || !all[0].Live || !all[1].RolledBack {
		t.Errorf("the list is %+v", all)
	}
	s.run("models prune --model-dir r --keep 0")
	if text := s.run(night).stdout.String(); !strings.Contains(text, "\n  - it has the weights of version 2, which") {
		t.Errorf("the night after the prune printed %q", text)
	}

	if r := s.result("models pin --model-dir r"); r.Version != 1 {
		t.Errorf("pin gave %+v", r)
	}
	s.pets("d", 40)
	s.night(night, "pinned to version 1")
	s.prints("models list --model-dir r", "live, pinned", "Version 3 of mnist was not promoted", "pinned to version 1")
	if all := s.listVersions(); len(all) != 2 || !all[0].Pinned || len(all[1].Reasons) != 1 {
		t.Errorf("the list is %+v", all)
	}
	s.run("models unpin --model-dir r")
	if r := s.result(night); !r.Promoted {
		t.Errorf("the night after unpin gave %+v", r)
	}
}

func TestANightRepeatsAfterItsSearchIsPruned(t *testing.T) {
	for _, flags := range []string{"", "--head-only", "--cpus 1"} {
		t.Run(flags, func(t *testing.T) {
			s := newShell(t)
			s.convNet("first", 1)
			s.run("models import first --model-dir r")
			s.run("models pin --model-dir r")
			s.pets("d", 15)
			night := "tune --data d --model-dir r --init first --trials 2 --epochs 3 " + flags
			first := s.result(night)
			journal := s.glob("r/.searches/*/journal.jsonl")[0]
			before, weights := Must(os.ReadFile(journal)), s.weights("r/mnist/2")

			s.run("models prune --model-dir r --keep 0")
			if left := s.glob("r/.searches/*/trial-*"); len(left) > 0 {
				t.Errorf("prune left %v", left)
			}
			again := s.night(night, "runs again")
			if !slices.Equal(s.weights("r/mnist/3"), weights) || fmt.Sprint(again.Config) != fmt.Sprint(first.Config) {
				t.Errorf("the night gave %+v, and then other weights, or %+v", first, again)
			}
			if !slices.Equal(Must(os.ReadFile(journal)), before) {
				t.Error("the journal changed")
			}
		})
	}
}

func TestPredictAnswersManyFilesInOrder(t *testing.T) {
	s := newShell(t)
	s.convNet("m", 1)
	name := func(i int) string { return filepath.Join("d", fmt.Sprintf("%03d.png", i)) }
	var want []string
	for i := range 400 {
		if i%63 == 0 {
			WriteFile(s.path(name(i)), []byte("damaged"))
			continue
		}
		WriteFile(s.path(name(i)), Stripes(0).PNG(i))
		want = append(want, name(i))
	}
	p := s.start("predict m d --json --csv all.csv")
	if p.status() != 1 || strings.Count(p.stderr.String(), "gaggle: ") != 400-len(want) {
		t.Fatalf("got status %d and %s", p.status(), &p.stderr)
	}
	all := p.lines()
	if !slices.EqualFunc(all, want, func(r result, file string) bool { return r.File == file }) {
		t.Fatalf("got %d answers for %d files, or in another order", len(all), len(want))
	}
	if lines := strings.Count(string(Must(os.ReadFile(s.path("all.csv")))), "\n"); lines != len(want)+1 {
		t.Errorf("the table has %d lines", lines)
	}
	for _, r := range []result{all[62], all[300], all[len(all)-1]} {
		if alone := s.result("predict m " + r.File); !slices.Equal(alone.Scores, r.Scores) {
			t.Errorf("%s gives %v alone, and %v in a batch", r.File, alone.Scores, r.Scores)
		}
	}
}
