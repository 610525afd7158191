package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func validationRows(first, end int) (n int) {
	for row := first; row < end; row++ {
		if data.IsValidation(row) {
			n++
		}
	}
	return n
}

func TestDemo(t *testing.T) {
	s := newShell(t)
	demo, r := s.listening("demo")
	if r.Accuracy < 0.7 || r.Queries < 4 || r.Version < 2 {
		t.Errorf("got %+v", r)
	}
	if q := s.result("query 2 --url " + r.URL); q.Label != 1.0 || q.Correct != (q.Response == 1) || q.Version != r.Version {
		t.Errorf("the query gave %+v", q)
	}
	if OK(demo.Process.Signal(os.Interrupt)); demo.status() != 0 || len(Must(os.ReadDir(s.dir))) != 0 {
		t.Errorf("it ended with status %d, leaving %v", demo.status(), Must(os.ReadDir(s.dir)))
	}
}

func TestDays(t *testing.T) {
	s := newShell(t)
	Stripes(1001).WriteIDX(s.path("d"), nil)
	const tune = "tune --data d --model_dir r "
	first := s.result(tune + "--day 0 --from-scratch --trials 3 --epochs 3")
	if first.Samples != 301 || first.Version != 1 || !first.Promoted || first.Epochs < 5 || first.Epochs > 9 || first.Accuracy < 0.9 {
		t.Errorf("day 0 gave %+v", first)
	}
	server, at := s.listening("serve --model-dir r")

	second := s.result(tune + "--day 1 --from_existing --smoke-test --force")
	if second.Samples != 70 || second.Version != 2 || second.Epochs != 1 || second.Comparison.Samples != validationRows(0, 371) ||
		second.Config["layer_size"] != first.Config["layer_size"] || second.Config["lr"] == first.Config["lr"] {
		t.Errorf("day 1 gave %+v, after %+v", second, first)
	}
	Eventually(t, "version 2 to answer", func() bool { return s.result("query 6 --data d --url "+at.URL).Version == 2 })
	if again := s.result(tune + "--day 1 --from-existing"); again.Samples != 0 || again.Version != 2 || again.Promoted {
		t.Errorf("day 1 again gave %+v", again)
	}
	if late := s.result(tune + "--day 50 --from-existing --smoke-test"); late.Samples != 1001-371 {
		t.Errorf("day 50 gave %+v", late)
	}
	if OK(server.Process.Signal(syscall.SIGTERM)); server.status() != 0 {
		t.Errorf("the server ended with status %d: %s", server.status(), &server.stderr)
	}
}

func TestAWorseWinnerIsStoredButNotLive(t *testing.T) {
	s := newShell(t)
	Stripes(400).WriteIDX(s.path("d"), nil)
	const tune = "tune --data d --model-dir r --trials 1 --epochs 3 --seed 4 " // which draws high learning rates
	s.run(tune)
	// The new rows are mislabelled, but not those among them that are kept for validation.
	Stripes(1000).WriteIDX(s.path("d"), func(row, label int) int {
		if row >= 400 && !data.IsValidation(row) {
			return (label + 1) % 10
		}
		return label
	})
	worse := s.result(tune + "--from-existing")
	if worse.Samples != 600 || worse.Version != 2 || worse.Promoted || worse.Comparison.Samples != validationRows(0, 1000) {
		t.Errorf("got %+v", worse)
	}
	if text := s.run(tune + "--from-existing").stdout.String(); !strings.Contains(text, "promote 2 --name mnist --model-dir r\n") {
		t.Errorf("got %q", text)
	}
	s.run(tune + "--from-existing --force")
	var live []bool
	for _, line := range s.run("models list --model-dir r --json").lines() {
		live = append(live, line.Live)
	}
	if !slices.Equal(live, []bool{false, false, true}) {
		t.Errorf("the versions' liveness is %v", live)
	}
}

func TestRowsThatAModelTrainedOnNeverScoreIt(t *testing.T) {
	s := newShell(t)
	Stripes(200).WriteIDX(s.path("d"), nil)
	s.run("train --data d --epochs 1 --out m")
	s.run("models import m --model-dir r")
	const tune = "tune --data d --model-dir r --smoke-test "
	if r := s.result(tune); r.Promoted || r.Version != 2 {
		t.Errorf("with no fair rows, got %+v", r)
	}
	Stripes(300).WriteIDX(s.path("d"), nil)
	for _, start := range []string{"--from-existing --force", "--from-scratch"} { // the second meets the first's winner
		if r := s.result(tune + start); r.Comparison.Samples != validationRows(200, 300) {
			t.Errorf("%s: got %+v", start, r)
		}
	}
}

func TestOtherDataDropsTheOldNames(t *testing.T) {
	s := newShell(t)
	Stripes(50).WriteIDX(s.path("d"), nil)
	s.run("train --data sample --max-steps 1 --out named")
	s.run("train --data d --init named --out renamed")
	named, renamed := Must(models.ReadInfo(s.path("named"))), Must(models.ReadInfo(s.path("renamed")))
	if named.Label(7) != "Sneaker" || renamed.Label(7) != "7" || renamed.Seen[0].Rows != 0 || renamed.Seen[0].Tainted != 6000 || renamed.Seen[1].Rows != 50 {
		t.Errorf("got %+v, and then %+v", named, renamed)
	}
}

func TestAFullDiskCostsNoTrial(t *testing.T) {
	s := newShell(t)
	Stripes(100).WriteIDX(s.path("d"), nil)
	const tune = "tune --data d --model-dir r --trials 2 --epochs 1 --parallel 1"
	limited := exec.Command("sh", "-c", `ulimit -f 20 && exec "$0" `+tune, self)
	limited.Dir, limited.Env = s.dir, s.env
	if out, err := limited.CombinedOutput(); err == nil || !strings.Contains(string(out), "file too large") {
		t.Errorf("got %v and %s", err, out)
	}
	if p := s.run(tune); strings.Contains(p.stderr.String(), "failed") || !strings.Contains(p.stdout.String(), "Version 1 ") {
		t.Errorf("got %s%s", &p.stderr, &p.stdout)
	}
}

func TestAnInterruptedSearchResumes(t *testing.T) {
	s := newShell(t)
	Stripes(200).WriteIDX(s.path("d"), nil)
	const tune = "tune --data d --model-dir r --trials 150 --epochs 2 --parallel 1"
	p := s.start(tune)
	Eventually(t, "two trials", func() bool { return strings.Contains(p.stderr.String(), "trial 2 ") })
	if OK(p.Process.Signal(syscall.SIGTERM)); p.status() != 75 {
		t.Fatalf("got status %d: %s", p.status(), &p.stderr)
	}
	r := s.result(tune)
	journal := string(Must(os.ReadFile(Must(filepath.Glob(s.path("r/.searches/*/journal.jsonl")))[0])))
	if starts, ends := strings.Count(journal, `"start"`), strings.Count(journal, `"end"`); ends != 150 || starts > 151 || r.Version != 1 {
		t.Errorf("got %+v, with %d starts and %d ends", r, starts, ends)
	}
}
