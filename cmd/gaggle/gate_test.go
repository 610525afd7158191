package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/retrain"
)

// fileStripes writes so many images of one of Stripes's classes to a folder, from a row on.
func (s *shell) fileStripes(dir string, class, from, count int) {
	var e data.Example
	for row := from; count > 0; row++ {
		if OK(Stripes(0).Read(s.Context(), row, &e)); e.Label == class {
			WriteFile(s.path(fmt.Sprintf("%s/%d.png", dir, row)), Stripes(0).PNG(row))
			count--
		}
	}
}

type judged struct {
	Samples, Version    int
	Promoted            bool
	Reasons, Overridden []string
	Comparison          struct {
		Samples          int
		Accuracy         float64
		PreviousAccuracy float64 `json:"previous_accuracy"`
	}
	Figures retrain.Figures
	stderr  string
}

func (s *shell) judged(line string) (j judged) {
	s.Helper()
	p := s.run(line + " --json")
	OK(json.Unmarshal([]byte(p.stdout.String()), &j))
	j.stderr = p.stderr.String()
	return j
}

func (j judged) refusedFor(want string) bool {
	return !j.Promoted && strings.Contains(strings.Join(j.Reasons, "\n"), want) && strings.Contains(j.stderr, want)
}

const gateSearch = "tune --data d --model-dir r --trials 1 --epochs 3 --layer-size 32 --batch-size 16 --momentum 0.8 "

// gateShell has a folder of three classes, and a live model that knows them.
func gateShell(t *testing.T, flags string) *shell {
	s := newShell(t)
	for class, name := range []string{"bag", "coat", "dress"} {
		s.fileStripes("d/"+name, class, 0, 60)
	}
	if first := s.judged(gateSearch + "--lr 0.02 " + flags); !first.Promoted || first.Reasons == nil ||
		!strings.Contains(first.stderr, "too few rows to judge") {
		t.Fatalf("the first night gave %+v", first)
	}
	return s
}

func TestABetterTotalDoesNotExcuseALostClass(t *testing.T) {
	s := gateShell(t, "")
	s.fileStripes("d/bag", 1, 10_000, 200) // coats
	const night = gateSearch + "--lr 0.02 --from-existing"
	j := s.judged(night)
	if !j.refusedFor(`loses the class "coat"`) || len(j.Reasons) != 1 || j.Comparison.Accuracy <= j.Comparison.PreviousAccuracy {
		t.Errorf("got %+v", j)
	}
	f := s.judged("models show r/mnist/2").Figures
	if f.PreviousVersion != 1 || f.Samples != j.Comparison.Samples || f.Classes[1].Name != "coat" ||
		f.Classes[1].Recall > 0.3 || f.Previous.Classes[1].Recall < 0.9 || f.Previous.Classes[1].Precision > 0.5 {
		t.Errorf("version 2 keeps %+v, beside %+v", f, f.Previous)
	}
	if text := s.run("models show r/mnist/2").stdout.String(); !strings.Contains(text, "version 1's recall") {
		t.Errorf("got %s", text)
	}
	if f := s.judged("models show r/mnist").Figures; len(f.Classes) != 3 || f.Previous != nil {
		t.Errorf("version 1 keeps %+v", f)
	}
	if forced := s.judged(night + " --force"); !forced.Promoted || len(forced.Reasons) > 0 ||
		fmt.Sprint(forced.Overridden) != fmt.Sprint(j.Reasons) || !strings.Contains(forced.stderr, j.Reasons[0]) {
		t.Errorf("--force gave %+v", forced)
	}
}

func TestANewClassMustBeLearnt(t *testing.T) {
	s := gateShell(t, "")
	for class, name := range []string{"bag", "coat", "dress"} {
		s.fileStripes("v/"+name, class, 20_000, 20)
	}
	s.fileStripes("d/hat", 3, 0, 20)
	for _, flags := range []string{"", "--val v"} { // which lacks the class
		if j := s.judged(gateSearch + "--from-existing --lr 1e-9 " + flags); !j.refusedFor(`new class "hat"`) {
			t.Errorf("%q: got %+v", flags, j)
		}
	}
	if j := s.judged(gateSearch + "--from-existing --lr 0.02"); !j.Promoted || j.Samples != 20 {
		t.Errorf("the next night gave %+v", j)
	}
}

func TestACuratedSetAndTighterRules(t *testing.T) {
	s := gateShell(t, "--margin 0.5") // which a first version need not meet
	s.fileStripes("v/coat", 1, 20_000, 30)
	s.fileStripes("v/dress", 2, 20_000, 24)
	s.fileStripes("v/dress", 0, 20_000, 6) // bags
	s.fileStripes("v/alien", 7, 20_000, 5)
	s.fileStripes("d/coat", 1, 30_000, 10)
	const night = gateSearch + "--lr 0.001 --from-existing --val v "
	for _, flags := range []string{"", "--head-only "} {
		night := strings.Replace(night+flags, "--momentum 0.8", "", len(flags))
		j := s.judged(night + "--min-recall 0.9 --margin 0.01")
		if !j.refusedFor(`"dress" is 0.8000 (24 of 30 rows)`) || !j.refusedFor("margin of 0.01") || len(j.Reasons) != 2 ||
			j.Comparison.Samples != 60 || !strings.Contains(j.stderr, "them: alien.") ||
			!strings.Contains(j.stderr, "protect them: bag.") || strings.Contains(j.stderr, "too few") ||
			!strings.Contains(j.stderr, "on 60 rows of v.") {
			t.Errorf("%q: got %+v", flags, j)
		}
	}
	if j := s.judged(night + "--min-recall 0.8"); !j.Promoted {
		t.Errorf("got %+v", j)
	}
	if j := s.judged(gateSearch + "--name other --val v --min-recall 0.9"); !j.refusedFor("below the minimum") {
		t.Errorf("a first version gave %+v", j)
	}
	s.fails("eval r/other --data v", 1, "no version in r/other is live")

	s.fileStripes("other/x", 1, 40_000, 1)
	s.fileStripes("other/y", 2, 40_000, 1)
	s.fails(gateSearch+"--val other", 1, "has none of the model's")
	for _, flag := range []string{"--min-recall 90", "--min-recall NaN", "--margin -0.1"} {
		s.fails(gateSearch+flag, 2, strings.Fields(flag)[0])
	}
}

// A winner that believes the swapped labels has the better total, and one that ignores them ties.
func TestSwappedClassesAreRefused(t *testing.T) {
	s := gateShell(t, "")
	s.fileStripes("d/bag", 1, 10_000, 200)
	s.fileStripes("d/coat", 0, 10_000, 200)
	for lr, want := range map[string]string{"0.02": "forgets the older files", "1e-7": "neither model gets more"} {
		if j := s.judged(gateSearch + "--from-existing --lr " + lr); !j.refusedFor(want) {
			t.Errorf("at a rate of %s, got %+v", lr, j)
		}
	}
}

func TestAClassThatTheDataHasLostMustBeRetiredByHand(t *testing.T) {
	s := newShell(t)
	s.addClass("d", "cat", 1, 0, 30)
	s.addClass("d", "dog", 4, 0, 30)
	s.run("tune --data d --model-dir r --smoke-test")
	const night = "tune --model-dir r --smoke-test --from-existing --data "

	s.addClass("new", "ant", 8, 0, 30)
	if j := s.judged(night + "new"); !j.refusedFor("forgotten cat, dog:") {
		t.Errorf("with a new class alone, the night said %s", j.stderr)
	}
	s.addClass("today", "cat", 1, 30, 60)
	if j := s.judged(night + "today"); !j.refusedFor("forgotten dog:") {
		t.Errorf("with one old class, the night said %s", j.stderr)
	}
	if j := s.judged(night + "today --force"); !j.Promoted {
		t.Errorf("forced, the night said %s", j.stderr)
	}
	s.addClass("today", "cat", 1, 60, 90)
	if j := s.judged(night + "today"); j.refusedFor("forgotten") || !strings.Contains(j.stderr, "no samples of dog,") {
		t.Errorf("with the class retired, the night said %s", j.stderr)
	}
}
