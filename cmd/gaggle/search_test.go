//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// ends counts how often the journal ends each trial.
func (s *shell) ends(dir string) map[int]int {
	counts := map[int]int{}
	text, _ := os.ReadFile(s.path(dir + "/journal.jsonl"))
	for line := range bytes.Lines(text) {
		var e struct {
			Event string
			Trial int
		}
		if json.Unmarshal(line, &e) == nil && e.Event == "end" {
			counts[e.Trial]++
		}
	}
	return counts
}

// survivors counts the processes that have this shell's environment. Only Linux shows any.
func (s *shell) survivors() (n int) {
	for _, path := range Must(filepath.Glob("/proc/[0-9]*/environ")) {
		if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte("GAGGLE_CACHE="+s.path("cache")+"\x00")) {
			n++
		}
	}
	return n
}

func TestAKilledSearchResumesToTheSameWinner(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("a: {int: [1, 999]}\nb: {int: [1, 999]}"))
	// While there is a file named hold, the later trials never end, so that every kill finds the tuner at work.
	WriteFile(s.path("trial.sh"), []byte(`sleep 600 >/dev/null 2>&1 &
		[ -e hold ] && [ $GAGGLE_TRIAL -gt 26 ] && wait
		for step in 1 2 3 4; do sleep 0.01; echo "{\"m\": $(($1 + $2 * step % 300))}"; done`))
	line := func(out string, trials, parallel int) string {
		return fmt.Sprintf("tune --json --space space.yaml --metric m --mode max --repeatable --epochs 4 --out %s --trials %d --parallel %d -- sh trial.sh {a} {b}", out, trials, parallel)
	}
	want := s.run(line("whole", 32, 4)).lines()[0]

	WriteFile(s.path("hold"), nil)
	random := rand.New(rand.NewPCG(1, 2))
	for kill := range 20 {
		p := s.start(line("broken", 30, 1+random.IntN(3)))
		Eventually(t, "progress", func() bool { return len(s.ends("broken")) >= kill })
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		if OK(p.Process.Kill()); p.status() != -1 {
			t.Fatalf("the tuner ended by itself: %s", &p.stderr)
		}
		Eventually(t, "the end of the trials' processes", func() bool { return s.survivors() == 0 })
	}

	OK(os.Remove(s.path("hold")))
	OK(os.Rename(s.path("broken"), s.path("moved")))
	got := s.run(line("moved", 32, 2)).lines()[0]
	a, b := Must(os.ReadFile(s.path("moved/results.csv"))), Must(os.ReadFile(s.path("whole/results.csv")))
	if !reflect.DeepEqual(got.Config, want.Config) || !bytes.Equal(a, b) || !bytes.Contains(a, []byte("stopped")) {
		t.Errorf("%v won from\n%s\nwant %v from\n%s", got.Config, a, want.Config, b)
	}
	for trial, ends := 1, s.ends("moved"); trial <= 32; trial++ {
		if ends[trial] != 1 {
			t.Errorf("trial %d ended %d times", trial, ends[trial])
		}
	}
	if kept := Must(filepath.Glob(s.path("moved/trial-*"))); len(kept) != 3 || s.survivors() > 0 {
		t.Errorf("the folders %v and %d processes are left", kept, s.survivors())
	}
}

func TestASettingNamedEpochsIsNotCutShort(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("epochs: 12"))
	WriteFile(s.path("trial.sh"), []byte(`for step in $(seq $1); do echo "{\"m\": $step}"; done`))
	if got := s.run("tune --space space.yaml --metric m --mode max --trials 1 --out search -- sh trial.sh {epochs}").stdout.String(); !strings.Contains(got, "at step 12.") {
		t.Errorf("got %q", got)
	}
}

func TestATrialMayBeAJobOfTwoRanks(t *testing.T) {
	s := newShell(t)
	Stripes(100).WriteIDX(s.path("data"), nil)
	WriteFile(s.path("space.yaml"), []byte("lr: {grid: [0.01, 0.05]}"))
	got := s.run("tune --json --space space.yaml --metric accuracy --mode max --scheduler none --epochs 2 --out search -- gaggle run -n 2 -- " +
		"gaggle train --json --data data --val data --lr {lr} --epochs {epochs} --out {trial_dir}").stdout.String()
	var best struct {
		Score          float64
		Trials, Failed int
		Dir            string
	}
	OK(json.Unmarshal([]byte(got), &best))
	if saved := s.result("eval " + best.Dir + "/best --data data").Accuracy; best.Trials != 2 || best.Failed != 0 || saved != best.Score {
		t.Errorf("got %s, whose best model scores %v", got, saved)
	}
}

func TestTrialsAsProcessesFindTheSameWinner(t *testing.T) {
	s := newShell(t)
	Stripes(200).WriteIDX(s.path("data"), nil)
	WriteFile(s.path("space.yaml"), []byte("lr: {loguniform: [1e-3, 0.1]}\nlayer_size: 16"))
	const line = "tune --data data --space space.yaml --repeatable --trials 4 --epochs 3 --model-dir "
	want, got := s.result(line+"within"), s.result(line+"apart --cpus 1")
	if !reflect.DeepEqual(got, want) || want.Config["layer_size"] != 16 || !want.Promoted {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if a, b := s.result("eval within/mnist --data data"), s.result("eval apart/mnist --data data"); a.Loss != b.Loss {
		t.Errorf("the winners' losses are %v and %v", a.Loss, b.Loss)
	}
}

func TestAScriptThatDoesNotFlushIsStoppedInTime(t *testing.T) {
	if Err(exec.LookPath("python3")) != nil {
		t.Skip("there is no python3")
	}
	s := newShell(t)
	s.env = append(s.env, "PYTHONUNBUFFERED=")
	WriteFile(s.path("space.yaml"), []byte("x: {grid: [2, 1]}"))
	WriteFile(s.path("trial.py"), []byte("import sys, time\nprint('{\"m\": %s}' % sys.argv[1])\ntime.sleep(600 * (sys.argv[1] == '1'))"))
	s.run("tune --space space.yaml --metric m --mode max --parallel 1 --timeout 1m --out search -- python3 trial.py {x}")
	if got := string(Must(os.ReadFile(s.path("search/results.csv")))); !strings.Contains(got, "2,stopped,1,1,1,1,1 at step 1 is worse") {
		t.Errorf("got %q", got)
	}
}

func TestASecondTunerIsRefusedAndTheFirstResumes(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("x: {grid: [1, 2]}"))
	WriteFile(s.path("trial.sh"), []byte(`[ $1 = 2 ] && [ ! -e ready ] && : >ready && exec sleep 600; echo "{\"m\": $1}"`))
	const line = "tune --space space.yaml --metric m --mode max --parallel 1 --out search -- sh trial.sh {x}"
	first := s.start(line)
	Eventually(t, "the second trial", func() bool { return Err(os.Stat(s.path("ready"))) == nil })
	s.fails(line, 1, "in use by another run")
	if OK(first.Process.Signal(os.Interrupt)); first.status() != 75 || s.survivors() > 0 {
		t.Errorf("got status %d, with %d processes left: %s", first.status(), s.survivors(), &first.stderr)
	}
	if got := s.run(line).stderr.String(); !strings.HasPrefix(got, "The journal already holds 1 trial.\ntrial 2 finished") {
		t.Errorf("got %q", got)
	}
	s.fails(line+" other", 1, "use another folder")
}

func TestATypoIsNamedAndTheBestCommandCanBePasted(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("name: it's"))
	WriteFile(s.path("trial.sh"), []byte(`echo "$GAGGLE_CONFIG" >"$1/config" && echo '{"m": 1}'`))
	p := s.run("tune --space space.yaml --metric m --mode min --trials 1 --out search -- sh trial.sh {trial_dir} {title}")
	if !strings.Contains(p.stderr.String(), `the space has no "title", and the command has no {name}`) {
		t.Errorf("got %q", &p.stderr)
	}
	_, line, _ := strings.Cut(p.stdout.String(), "Command:")
	pasted := exec.Command("sh", "-c", line)
	pasted.Dir = s.dir
	if OK(pasted.Run()); string(Must(os.ReadFile(s.path("best/config")))) != `{"name":"it's"}`+"\n" {
		t.Errorf("%s did not pass the settings on", line)
	}
}

func TestTwoMetricsGiveAFront(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("amp: {flag: --amp}\nsize: {grid: [1, 2], when: {amp: true}}"))
	WriteFile(s.path("start.yaml"), []byte("[{amp: true, size: 2}]"))
	WriteFile(s.path("trial.sh"), []byte(`echo "{\"acc\": $#, \"loss\": 7}"; echo "{\"ms\": ${3:-0}}"`))
	const tune = "tune --space space.yaml --start start.yaml --searcher grid --metric acc --mode max " +
		"--metric ms --mode min --out search %s -- sh trial.sh {args}"
	text := s.run(fmt.Sprintf(tune, "")).stdout.String()
	if !strings.Contains(text, "Front:    2 trials") || !strings.Contains(text, "sh trial.sh --amp --size 1") {
		t.Errorf("got %s", text)
	}
	const front = `"front":[{"config":{"amp":true,"size":1},"scores":{"acc":3,"ms":1},"trial":3},` +
		`{"config":{"amp":false},"scores":{"acc":0,"ms":0},"trial":2}],"importance":{"amp":`
	if got := s.run(fmt.Sprintf(tune, "--json")).stdout.String(); !strings.Contains(got, front) {
		t.Errorf("got %s", got)
	}
	const csv = "trial,state,score,step,steps,amp,size,loss,ms,reason\n1,finished,3,1,1,true,2,7,2,\n"
	if got := string(Must(os.ReadFile(s.path("search/results.csv")))); !strings.HasPrefix(got, csv) {
		t.Errorf("got %s", got)
	}
}

func TestAScriptIsTunedAsItIs(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("x: {grid: [1, 2, 3]}"))
	WriteFile(s.path("trial.sh"), []byte(`echo $1 >>runs; [ $1 = 3 ] && [ ! -e mended ] && exit 1; echo "acc: 0.$1" >&2`))
	line := func(flags string) string {
		return "tune --space space.yaml --metric acc --mode max --parallel 1 --out search " + flags + " -- sh trial.sh {x}"
	}
	s.fails(line(""), 1, "--pattern REGEX")
	s.fails(line("--pattern acc"), 2, "a group")
	s.fails(line("--pattern (a) --pattern (b)"), 2, "each --metric needs a --pattern")
	s.run(line("--pattern acc:(.*)"))
	WriteFile(s.path("mended"), nil)
	if got := s.run(line("--pattern acc:(.*)")).stderr.String(); !strings.Contains(got, "1 failed, which --retry-failed") {
		t.Errorf("got %q", got)
	}
	got := s.run(line("--pattern acc:(.*) --retry-failed")).stdout.String()
	if runs := string(Must(os.ReadFile(s.path("runs")))); !strings.Contains(got, "(0 failed): trial 3") || runs != "1\n1\n2\n3\n3\n3\n" {
		t.Errorf("got %s after the runs %q", got, runs)
	}
}

func TestControlCharactersSurviveAPaste(t *testing.T) {
	s := newShell(t)
	const text = "if x:\n\tprint('é\x1b[2J\u009b')\r\n"
	WriteFile(s.path("space.json"), Must(json.Marshal(map[string]string{"text": text})))
	WriteFile(s.path("trial.sh"), []byte(`printf '%s{"m": 1}' "$1"`))
	p := s.run("tune --space space.json --metric m --mode max --trials 1 --out search -- sh trial.sh {text}")
	_, line, _ := strings.Cut(p.stdout.String(), "Command:")
	pasted := exec.Command("sh", "-c", line)
	pasted.Dir = s.dir
	if got := string(Must(pasted.Output())); got != text+`{"m": 1}` || strings.ContainsAny(line, "\t\r\x1b\u009b") {
		t.Errorf("%q gave %q", line, got)
	}
}
