package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestTrainHeadOnly(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	Stripes(100).WriteIDX(s.path("d"), nil)
	const train = "train --data d --val d --init first --head-only --out "
	all := s.run("run -n 2 -- gaggle " + train + "out --json").stdout.String()
	if epochs := strings.Count(all, `"epoch"`); epochs != 30 {
		t.Errorf("there were %d epochs", epochs)
	}
	trained, scored := s.result(train+"out"), s.result("eval out --data d")
	if trained.Accuracy < 0.95 || scored.Accuracy != trained.Accuracy {
		t.Errorf("training gave %+v, and eval %+v", trained, scored)
	}
	if layers := s.differingLayers("first", "out"); len(layers) != 1 {
		t.Errorf("the layers %v changed", layers)
	}

	if longer := s.result(train + "out --epochs 32"); longer.Steps != 32*4 {
		t.Errorf("more epochs ended at step %d", longer.Steps)
	}

	s.fails("train --data d --head-only --out other", 2, "give --init")
	s.fails(train+"other --freeze conv1", 2, "leave out --freeze")
	s.fails(train+"other --crop-scale 0.5,1", 2, "leave out --augment")
}

func TestAKillKeepsTheFeaturesSoFar(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	Stripes(3000).WriteIDX(s.path("d"), nil)
	const train = "train --data d --init first --head-only --epochs 1 --threads 1 --out "
	p := s.start(train + "killed")
	Eventually(t, "the first features", func() bool {
		return slices.ContainsFunc(Must(filepath.Glob(s.path("cache/features/*"))), func(path string) bool {
			file := Must(os.ReadFile(path))
			return len(file) > 16 && !bytes.Equal(file[:16], make([]byte, 16))
		})
	})
	OK(p.Process.Kill())
	p.status()
	if said := s.run(train + "killed").stderr.String(); !strings.Contains(said, "were cached") {
		t.Errorf("the next run said %s", said)
	}

	OK(os.RemoveAll(s.path("cache")))
	s.run(train + "whole")
	if layers := s.differingLayers("killed", "whole"); len(layers) > 0 {
		t.Errorf("the layers %v differ from an unbroken run's", layers)
	}
}
