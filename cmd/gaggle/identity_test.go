package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// validates says on which side a file's bytes put it. Stored models depend on this rule, so it is spelled out.
func validates(content []byte) bool {
	sum := sha256.Sum256(content)
	return binary.BigEndian.Uint64(sum[:])>>16%5 == 0
}

// sides returns the paths of the files in a folder's classes.
func (s *shell) sides(dir string) (training, validation []string) {
	for _, path := range Must(filepath.Glob(s.path(dir + "/*/*.png"))) {
		if validates(Must(os.ReadFile(path))) {
			validation = append(validation, path)
		} else {
			training = append(training, path)
		}
	}
	return training, validation
}

// copyTo copies files to the same classes of another folder, under other names.
func (s *shell) copyTo(dir string, paths ...string) {
	for _, path := range paths {
		class := filepath.Base(filepath.Dir(path))
		WriteFile(s.path(dir+"/"+class+"/copy-"+filepath.Base(path)), Must(os.ReadFile(path)))
	}
}

func (s *shell) wantTrainedOn(model, data string, want int) {
	s.Helper()
	p := s.run("eval --json " + model + " --data " + data)
	var r struct{ Seen *int }
	OK(json.Unmarshal([]byte(p.stdout.String()), &r))
	warning := fmt.Sprintf("trained on %d of", want)
	if said := p.stderr.String(); *r.Seen != want || want > 0 != strings.Contains(said, warning) || want == 0 && strings.Contains(said, "trained on") {
		s.Errorf("%s on %s gave %d, want %d: %s", model, data, *r.Seen, want, said)
	}
}

const quickNight = "tune --smoke-test --model-dir r --data "

func TestFilesAreKnownByTheirBytes(t *testing.T) {
	s := newShell(t)
	s.pets("d", 20)
	training, validation := s.sides("d")
	s.copyTo("held", validation...)
	s.run(quickNight + "d --layer-size 8")
	s.wantTrainedOn("r/mnist", "d", len(training))

	const night = quickNight + "d --from-existing --force"
	s.copyTo("d", append(training, validation...)...)
	OK(os.Remove(training[0]))
	if r := s.result(night); r.Samples != 0 {
		t.Errorf("renamed and copied files gave %+v", r)
	}

	cat, dog := training[1], s.path("d/dog/was a cat.png")
	OK(os.Remove(s.path("d/cat/copy-" + filepath.Base(cat))))
	for _, move := range [][2]string{{cat, dog}, {dog, cat}} {
		OK(os.Rename(move[0], move[1]))
		if r := s.result(night); r.Samples != 1 || !r.Promoted || r.Comparison.Samples != 2*len(validation) {
			t.Errorf("moving a file to %s gave %+v", move[1], r)
		}
	}
	s.wantTrainedOn("r/mnist", "held", 0)

	s.run("train --data held --out t --epochs 1 --layer-size 8")
	s.wantTrainedOn("t", "d", 2*len(validation))
	s.fails(quickNight+"d --init t", 1, "trained on every validation row")
}

func TestARefusedWinnersFilesStayUnseen(t *testing.T) {
	s := newShell(t)
	s.pets("d", 20)
	s.run(quickNight + "d --layer-size 8")
	s.addClass("d", "dog", 3, 20, 30)
	for range 2 {
		if r := s.result(quickNight + "d --from-existing --margin 1"); r.Samples != 10 || r.Promoted {
			t.Errorf("got %+v", r)
		}
	}
}

func TestCuratedFilesAreKeptOutOfTraining(t *testing.T) {
	s := newShell(t)
	s.pets("d", 20)
	old, _ := s.sides("d")
	s.run(quickNight + "d --layer-size 8")
	s.addClass("new", "cat", 0, 30, 50)
	fresh, _ := s.sides("new")
	s.copyTo("d", fresh...)
	s.copyTo("curated", append(old[:3], fresh[:4]...)...)

	const night = quickNight + "d --from-existing --force --json"
	p := s.run(night + " --val curated")
	if r := p.lines()[0]; r.Samples != len(fresh)-4 || r.Comparison.Samples != 4 || !strings.Contains(p.stderr.String(), "7 samples of d are also in curated") {
		t.Errorf("got %+v: %s", r, &p.stderr)
	}
	s.wantTrainedOn("r/mnist", "curated", 3)
	if with, without := s.result(night+" --val curated"), s.result(night); with.Samples != 0 || without.Samples != 4 {
		t.Errorf("later nights had %d new files, and then %d without the curated set", with.Samples, without.Samples)
	}
	s.fails(night+" --val d", 1, "none is left to train on")
}

func TestCuratedRowsAreFoundByTheirPixels(t *testing.T) {
	s := newShell(t)
	Stripes(40).WriteIDX(s.path("curated"), nil)
	trained := 0
	for row := 40; row < 100; row++ {
		if !data.IsValidation(row) {
			trained++
		}
	}
	Stripes(80).WriteIDX(s.path("d"), nil)
	s.run(quickNight + "d --layer-size 8 --val curated")
	Stripes(100).WriteIDX(s.path("d"), nil)
	if r := s.result(quickNight + "d --from-existing --force --val curated"); r.Samples != 20 || r.Comparison.Samples != 40 {
		t.Errorf("the second night gave %+v", r)
	}
	s.wantTrainedOn("r/mnist", "d", trained)
	s.wantTrainedOn("r/mnist", "curated", 0)
}
