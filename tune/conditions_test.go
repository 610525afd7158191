package tune

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const optimizers = `
amp: {flag: --amp}
momentum: {choice: [0.5, 0.9], when: {optimizer: [sgd, rmsprop]}}
nesterov: {flag: --nesterov, when: {momentum: 0.9, optimizer: sgd}}
optimizer: [adam, sgd, rmsprop]
`

func spaceStudy(space string) Study[map[string]any] {
	return Study[map[string]any]{Space: Must(parseSpace([]byte(space))), Parallel: 1}
}

func byNumber(_ context.Context, t *Trial[map[string]any]) error {
	t.Report(float64(t.Number % 7))
	return nil
}

func TestConditionsHoldUnderEverySearcher(t *testing.T) {
	for _, searcher := range []Searcher{Random, Exhaustive, TPE} {
		study := spaceStudy(optimizers)
		study.Searcher, study.Trials, study.Dir = searcher, 12, t.TempDir()
		study.Start = []map[string]any{{"optimizer": "sgd", "momentum": 0.9, "amp": true}}
		Must(study.Run(t.Context(), byNumber))
		study.Trials = 20
		for _, trial := range Must(study.Run(t.Context(), byNumber)).Trials {
			c := trial.Config
			nesterov := c["optimizer"] == "sgd" && formatValue(c["momentum"]) == "0.9"
			started := trial.Trial > 1 || (nesterov && c["amp"] == true)
			if (c["momentum"] == nil) != (c["optimizer"] == "adam") || (c["nesterov"] != nil) != nesterov || !started {
				t.Errorf("searcher %q gave trial %d %v", searcher, trial.Trial, c)
			}
		}
	}
}

func TestAConditionalGridHasEachCellOnce(t *testing.T) {
	study := spaceStudy(optimizers)
	study.Searcher = Exhaustive
	trials := Must(study.Run(t.Context(), byNumber)).Trials
	seen := map[string]bool{}
	for _, trial := range trials {
		seen[formatValue(trial.Config)] = true
	}
	if len(trials) != 12 || len(seen) != 12 {
		t.Errorf("%d trials had %d different settings, want 12", len(trials), len(seen))
	}
}

func TestAnEarlierJournalKeepsItsCells(t *testing.T) {
	study := Study[float64]{Trials: 1, Dir: t.TempDir(), Space: func(d *Draw) float64 {
		if Grid(d, "deep", true, false) {
			return Grid(d, "layers", 2.0, 3, 4)
		}
		return 1
	}}
	Must(study.Run(t.Context(), climb))
	path := filepath.Join(study.Dir, journalFile)
	WriteFile(path, []byte(strings.Replace(string(Must(os.ReadFile(path))), `"listed":true,`, "", 1)))
	study.Trials = 0
	if r := Must(study.Run(t.Context(), climb)); len(r.Trials) != 6 || r.Trial != 5 || r.Params != 4 {
		t.Errorf("got %+v", r)
	}
}

func TestBadConditionsAndStarts(t *testing.T) {
	for space, want := range map[string]string{
		"a: {int: [1, 2], when: {b: 1}}":                       "no such setting",
		"a: {int: [1, 2], when: {a: 1}}":                       "depends on itself",
		"a: {int: [1, 2], when: {b: z}}\nb: [x, y]":            `one of ["x","y"], found z`,
		"a: {int: [1, 2], when: {b: 1}}\nb: {uniform: [0, 1]}": "continuous",
		"a: {int: [1, 2], when: b}":                            "when needs",
		"a: {flag: true}":                                      "flag needs",
		"a: [0, {uniform: [0, 1]}]":                            `"when"`,
		"a: [{name: sgd, momentum: {uniform: [0, 1]}}]":        `"when"`,
	} {
		WantError(t, Err(parseSpace([]byte(space))), `setting "a"`, want)
	}
	for start, want := range map[string]string{
		"[{}, {rate: 1}]":                  `start 2: setting "rate": the space has no`,
		"{optimizer: lion}":                "expected one of",
		"{optimizer: adam, momentum: 0.5}": "condition does not hold",
		"{n: 10}":                          "from 1 to 9",
		"{n: 1.5}":                         "a multiple of 1",
	} {
		study := spaceStudy(optimizers + "n: {int: [1, 9]}")
		study.Start = Must(parseStart([]byte(start)))
		WantError(t, Err(study.Run(t.Context(), byNumber)), want)
	}
	WantError(t, Err(parseStart([]byte("[1]"))), "a list of settings")
}

func TestTheSeedDoesNotDecideWhetherAStartIsAccepted(t *testing.T) {
	study := spaceStudy(optimizers + `
decay: {choice: [0, 1], when: {amp: [false, true]}}
dampening: {choice: [0, 1], when: {momentum: [0.5, 0.9]}}`)
	for seed := range uint64(20) {
		study.Seed = seed
		for _, start := range []string{"{momentum: 0.5}", "{dampening: 1}"} {
			study.Start = Must(parseStart([]byte(start)))
			WantError(t, study.checkStart(), `depends on "optimizer"`)
		}
		study.Start = Must(parseStart([]byte("[{decay: 1}, {dampening: 1, optimizer: sgd}]")))
		OK(study.checkStart())
	}
}

func FuzzStart(f *testing.F) {
	f.Add([]byte("[{optimizer: sgd, momentum: 0.5}, {n: 3}]"))
	f.Fuzz(func(_ *testing.T, text []byte) {
		study := spaceStudy(optimizers + "n: {int: [1, 9]}")
		study.Start, _ = parseStart(text)
		_ = study.checkStart() // it must not panic
	})
}

func TestArgumentsComeAndGo(t *testing.T) {
	study := spaceStudy(optimizers)
	study.Trials = 2
	study.Start = Must(parseStart([]byte(
		"[{optimizer: adam, amp: false}, {optimizer: sgd, momentum: 0.9, nesterov: false, amp: true}]")))
	c := Command{Args: []string{"p", "{amp}", "m={momentum}", "--momentum", "{momentum}", "${momentum}", "{args}", "p {args}"}}
	want := [][]string{
		{"p", "${momentum}", "--optimizer", "adam", "p '--optimizer' 'adam'"},
		{"p", "--amp", "m=0.9", "--momentum", "0.9", "${momentum}", "--amp", "--momentum", "0.9", "--optimizer", "sgd",
			"p '--amp' '--momentum' '0.9' '--optimizer' 'sgd'"},
	}
	for i, trial := range Must(study.Run(t.Context(), byNumber)).Trials {
		if got := c.Expand(trial, "", 1); !slices.Equal(got, want[i]) {
			t.Errorf("got %q, want %q", got, want[i])
		}
	}
	named := Status{Config: map[string]any{"args": "a b"}}
	if got := (Command{Args: []string{"p", "{args}", "-{args}"}}).Expand(named, "", 1); fmt.Sprint(got) != "[p a b -a b]" {
		t.Errorf("a setting named args gave %q", got)
	}
}

func TestTheFrontGoesOnAndKeepsItsFolders(t *testing.T) {
	points := [][2]float64{{0.9, 9}, {0.8, 5}, {0.1, 1}, {0.5, 8}, {0.799, 5.01}, {0.85, 4}}
	study := Study[float64]{Space: unit, Others: []Metric{{Name: "ms", Minimize: true}}, Scheduler: ASHA{Max: 2, Factor: 2},
		Trials: len(points), Parallel: 1, Keep: 1, Dir: t.TempDir()}
	objective := func(_ context.Context, t *Trial[float64]) error {
		for step := range t.Steps() {
			p := points[t.Number-1]
			t.ReportWith(p[0], map[string]float64{"ms": p[1], "epoch": float64(step)})
		}
		return nil
	}
	r := Must(study.Run(t.Context(), objective))
	var front, stopped, kept []int
	for _, trial := range r.Front {
		front = append(front, trial.Trial)
	}
	for _, trial := range r.Trials {
		if trial.State == Stopped {
			stopped = append(stopped, trial.Trial)
		}
		if _, err := os.Stat(filepath.Join(study.Dir, fmt.Sprintf("trial-%04d", trial.Trial))); err == nil {
			kept = append(kept, trial.Trial)
		}
	}
	if got := fmt.Sprint(r.Trial, r.Numbers, front, stopped, kept); got != "1 map[epoch:1 ms:9] [1 6 3] [4] [1 3 6]" {
		t.Errorf("the best, its numbers, the front, the stopped and the kept are %s", got)
	}
	if resumed := Must(study.Run(t.Context(), objective)); !reflect.DeepEqual(resumed, r) {
		t.Errorf("the journal gave %+v, want %+v", resumed, r)
	}
	study.Others[0].Minimize = false
	WantError(t, Err(study.Run(t.Context(), objective)), "other metrics [ms (min)]")
	study.Dir = ""
	WantError(t, Err(study.Run(t.Context(), climb)), `no finite "ms"`)
}

func TestTPESteersTowardsTheFront(t *testing.T) {
	off := map[Searcher]float64{} // how far the later trials are from the front, which is where y is 0.7
	for _, searcher := range []Searcher{Random, TPE} {
		study := spaceStudy("x: {uniform: [0, 1]}\ny: {uniform: [0, 1]}")
		study.Searcher, study.Trials, study.Others = searcher, 80, []Metric{{Name: "b"}}
		Must(study.Run(t.Context(), func(_ context.Context, t *Trial[map[string]any]) error {
			x, y := t.Params["x"].(float64), t.Params["y"].(float64)
			miss := max(y-0.7, 0.7-y)
			t.ReportWith(x-miss, map[string]float64{"b": 1 - x - miss})
			if t.Number > 40 {
				off[searcher] += miss
			}
			return nil
		}))
	}
	if off[TPE] > off[Random]/2 {
		t.Errorf("TPE was %v off, and random search %v", off[TPE], off[Random])
	}
}

func TestImportance(t *testing.T) {
	study := spaceStudy("a: [x, y, z]\nb: {uniform: [0, 1]}\nc: {uniform: [0, 1], when: {a: x}}\nd: {int: [1, 5]}\ne: 1")
	study.Trials = 60
	r := Must(study.Run(t.Context(), func(_ context.Context, t *Trial[map[string]any]) error {
		score := t.Params["b"].(float64)
		if t.Params["a"] == "x" {
			score++
		}
		t.Report(score)
		return nil
	}))
	if got := Importance(r.Trials); min(got["a"], got["b"]) < 0.2 || got["c"]+got["d"] > 0.1 || got["e"] != 0 {
		t.Errorf("got %v", got)
	}
	if none, one := Importance(nil), Importance(r.Trials[:1]); len(none) != 0 || one["b"] != 0 {
		t.Errorf("no trial gave %v, and one %v", none, one)
	}
}

func TestEachColumnHasItsOwnName(t *testing.T) {
	var got strings.Builder
	OK(Result[int]{Trials: []Status{{
		Config:  map[string]any{"score": 1, "config.score": 2, "lr": 3},
		Numbers: map[string]float64{"lr": 4, "loss": 5, "reason": 6},
	}}}.WriteCSV(&got))
	want := "trial,state,score,step,steps,config.score,lr,config.config.score,loss,report.lr,report.reason,reason\n" +
		"0,,,,0,2,3,1,5,4,6,\n"
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestAFrontOfVeryManyTies(t *testing.T) {
	trials := make([]Status, 200_000) // comparing each pair would take minutes
	for i := range trials {
		trials[i] = Status{Trial: i + 1, State: Finished, BestStep: 1, Score: float64(min(i, 1))}
	}
	if front := Front(trials, false, nil); len(front) != len(trials)-1 || front[0].Trial != 2 {
		t.Errorf("the front has %d trials, from trial %d", len(front), front[0].Trial)
	}
}
