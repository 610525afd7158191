//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// endless keeps a run from finishing before a test has interrupted it. The length may change when it resumes.
const endless = " --epochs 1000000"

// launch starts a job whose ranks leave their process ids and exit statuses in files.
func (s *shell) launch(flags, line string) *process {
	WriteFile(s.path("rank.sh"), []byte(`id=$TORCHELASTIC_RESTART_COUNT.$RANK
		sh -c 'echo $$ >"$0.new"; mv "$0.new" "$0"; exec "$@"' pid.$id "$@"
		status=$?; echo $status >status.$id; exit $status`))
	return s.start("run " + flags + " -- sh rank.sh " + line)
}

// number waits for a file that holds one.
func (s *shell) number(kind string, restart, rank int) (n int) {
	name := fmt.Sprintf("%s.%d.%d", kind, restart, rank)
	Eventually(s, name, func() bool {
		text, _ := os.ReadFile(s.path(name))
		return Err(fmt.Sscan(string(text), &n)) == nil
	})
	return n
}

func (s *shell) checkpoints(dir string) []string {
	return Must(filepath.Glob(s.path(dir + "/checkpoints/step-*.safetensors")))
}

// saved returns the step of the newest checkpoint.
func (s *shell) saved(dir string) (step int) {
	if all := s.checkpoints(dir); len(all) > 0 {
		Must(fmt.Sscanf(filepath.Base(all[len(all)-1]), "step-%d", &step))
	}
	return step
}

func (s *shell) awaitCheckpoint(dir string) {
	last := s.saved(dir)
	Eventually(s, "a checkpoint", func() bool { return s.saved(dir) > last })
}

type metricsLine struct {
	Step, Epoch, Samples int
	Loss, Accuracy       float64
	EpochLoss            float64 `json:"epoch_loss"`
}

func (s *shell) metrics(dir string) (all []metricsLine) {
	for text := range bytes.Lines(Must(os.ReadFile(s.path(dir + "/metrics.jsonl")))) {
		var line metricsLine
		OK(json.Unmarshal(text, &line))
		all = append(all, line)
	}
	return all
}

// finish resumes the run in "out" for two more steps, and compares it with an unbroken one. It returns what it said.
func (s *shell) finish(line string) string {
	s.Helper()
	line += fmt.Sprintf("%s --max-steps %d", endless, s.saved("out")+2)
	said := s.run(line + " --out out").stderr.String()
	s.run(line + " --out unbroken")
	if !strings.Contains(said, "Resuming out") || !bytes.Equal(s.weights("out"), s.weights("unbroken")) {
		s.Errorf("want it to resume to the unbroken run's weights, and it said: %s", said)
	}
	if got, want := s.metrics("out"), s.metrics("unbroken"); !slices.Equal(got, want) {
		s.Errorf("the metrics are %v, want %v", got, want)
	}
	if left := Must(filepath.Glob(s.path("out/checkpoints/.partial-*"))); len(s.checkpoints("out")) > 2 || len(left) > 0 {
		s.Errorf("it left %v and %v", s.checkpoints("out"), left)
	}
	return said
}

func (s *shell) stripes(n int) string {
	Stripes(n).WriteIDX(s.path("stripes"), nil)
	return "train --data stripes --batch-size 7 --log-every 1"
}

func TestKilledAtRandomMoments(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	for i, c := range []struct {
		model, flags string
		ranks        int
		pause        time.Duration // about as long as starting, or as a step and its checkpoint
	}{
		{"resnet18", " --image-size 32 --augment --freeze layer3,layer4", 2, 300 * time.Millisecond},
		{"resnet18", " --image-size 32 --augment --freeze layer3,layer4", 1, 300 * time.Millisecond},
		{"convnet", " --val stripes", 2, 40 * time.Millisecond},
		{"convnet", " --val stripes", 1, 40 * time.Millisecond},
	} {
		t.Run(fmt.Sprint(c.model, " on ", c.ranks), func(t *testing.T) {
			s, random, kills := newShell(t), rand.New(rand.NewPCG(1, uint64(i))), 20
			if c.model != "convnet" && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				t.Skip("it takes minutes under the race detector")
			}
			line := s.stripes(36) + " --model " + c.model + c.flags // each epoch ends with a batch of one
			p := s.launch(fmt.Sprintf("-n %d --restarts %d", c.ranks, kills), "gaggle "+line+endless+" --checkpoint-every 1 --out out")
			for restart := range kills + 1 {
				var victims []int
				for rank := range c.ranks {
					victims = append(victims, s.number("pid", restart, rank))
				}
				if restart == kills { // and that is one too many
					s.awaitCheckpoint("out")
				} else if random.IntN(3) == 0 {
					s.awaitCheckpoint("out")
					victims = victims[random.IntN(c.ranks):][:1]
				}
				time.Sleep(time.Duration(random.Int64N(int64(c.pause))))
				for _, pid := range victims {
					_ = syscall.Kill(pid, syscall.SIGKILL) // it may have died of the first one's death
				}
			}
			if p.status() == 0 || strings.Count(p.stderr.String(), "; restarting (") != kills {
				t.Fatalf("got status %d and %s", p.status(), &p.stderr)
			}
			s.finish(fmt.Sprintf("run -n %d -- gaggle %s", c.ranks, line))
		})
	}
}

// terminate signals one of three ranks, and checks that all end with 75, for good.
func (s *shell) terminate(p *process, rank int) {
	OK(syscall.Kill(s.number("pid", 0, rank), syscall.SIGTERM))
	if p.status() != 75 || strings.Contains(p.stderr.String(), "restarting") {
		s.Fatalf("got status %d and %s", p.status(), &p.stderr)
	}
	for rank := range 3 {
		if status := s.number("status", 0, rank); status != 75 {
			s.Errorf("rank %d has status %d: %s", rank, status, &p.stderr)
		}
	}
}

func TestTerminatingOneRank(t *testing.T) {
	s := newShell(t)
	line := s.stripes(65)
	p := s.launch("-n 3 --restarts 2", "gaggle "+line+endless+" --out out")
	s.awaitCheckpoint("out")
	s.terminate(p, 1)
	if want := fmt.Sprintf("stopped after step %d,", s.saved("out")); strings.Count(p.stderr.String(), want) < 3 {
		t.Errorf("want %q from each rank, got %s", want, &p.stderr)
	}
	s.finish("run -n 3 -- gaggle " + line)
}

func TestTerminatingARankThatIsOpeningItsData(t *testing.T) {
	s := newShell(t)
	s.stripes(20)
	s.run("data pack stripes --out shards")
	var asked atomic.Int32
	files := http.FileServer(http.Dir(s.path("shards")))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stalled/index.json" {
			asked.Add(1)
			<-r.Context().Done()
			return
		}
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	WriteFile(s.path("data.sh"), []byte(`[ $RANK != 2 ] || part=/stalled; exec "$@" --data `+server.URL+`$part/index.json`))
	p := s.launch("-n 3 --restarts 2", "sh data.sh gaggle train --out out")
	Eventually(t, "a request", func() bool { return asked.Load() > 0 })
	s.terminate(p, 2)
}

// A limit on the size of files fails a write halfway, as a full disk does.
func TestAFullDisk(t *testing.T) {
	s := newShell(t)
	line := s.stripes(70)
	s.run(line + " --epochs 1 --out out")
	WriteFile(s.path("full.sh"), []byte(`ulimit -f 100; exec "$@"`))
	p := s.start("run -n 1 -- sh full.sh gaggle " + line + " --checkpoint-every 4 --out out")
	if p.status() != 1 || !strings.Contains(p.stderr.String(), "cannot save a checkpoint") || s.saved("out") != 10 {
		t.Errorf("got status %d and %s, with step %d saved", p.status(), &p.stderr, s.saved("out"))
	}
	s.finish(line)
}

func TestDamagedCheckpoints(t *testing.T) {
	s := newShell(t)
	line := s.stripes(70)
	s.run(line + " --out out")
	newest := s.checkpoints("out")[1]
	file := Must(os.ReadFile(newest))
	file[len(file)/2] ^= 1
	WriteFile(newest, file)
	if said := s.finish(line); !strings.Contains(said, "is damaged") || !strings.Contains(said, "after step 20,") || Err(os.Stat(newest+".damaged")) != nil {
		t.Errorf("want it to set one aside and fall back, and it said: %s", said)
	}
	for _, path := range s.checkpoints("out") {
		OK(os.Truncate(path, 100))
	}
	s.fails(line+" --out out", 1, "no earlier one is whole")
}

func TestChangesAreRefusedByName(t *testing.T) {
	s := newShell(t)
	line := s.stripes(70)
	s.run(line + " --out out")
	Stripes(70).WriteIDX(s.path("relabelled"), func(row, label int) int { return (label + row/69) % 10 })
	for change, want := range map[string]string{
		"--lr 0.5":          "lr is 0.01 there, and 0.5 now",
		"--batch-size 8":    "batch-size is 7 there, and 8 now",
		"--seed 1":          "seed is 0 there, and 1 now",
		"--optimizer adamw": "optimizer is sgd there, and adamw now",
		"--schedule cosine": "schedule is not set there",
		"--augment":         "augment is false there, and true now",
		"--layer-size 5":    "model is convnet",
		"--init out":        "init is weights",
		"--data relabelled": "data is 70 samples",
	} {
		s.fails(line+" --out out "+change, 1, want)
	}
	OK(os.Rename(s.path("stripes"), s.path("moved")))
	s.finish(line + " --data moved --threads 2 --workers 2")
}

func TestOneRunAFolder(t *testing.T) {
	s := newShell(t)
	line := s.stripes(70)
	first := s.start(line + endless + " --out out")
	s.awaitCheckpoint("out")
	s.fails(line+" --out out", 1, "out is in use by another run")
	if OK(first.Process.Signal(os.Interrupt)); first.status() != 75 {
		t.Errorf("the first run has status %d: %s", first.status(), &first.stderr)
	}
	s.finish(line)
}

func TestMoreEpochsContinue(t *testing.T) {
	s := newShell(t)
	line := s.stripes(70) + " --val stripes --schedule step --step-every 2"
	s.run(line + " --epochs 1 --out out")
	if said := s.run(line + " --epochs 1 --out out").stderr.String(); !strings.Contains(said, "nothing left to do") {
		t.Errorf("a finished run said %s", said)
	}
	if got := s.run(line + " --epochs 3 --out out --json").lines(); len(got) != 2 || got[1].Steps != 30 {
		t.Errorf("two more epochs printed %+v", got)
	}
	s.finish(line)
}
