package tune

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func unit(d *Draw) float64 { return d.Uniform("x", 0, 1) }

// climb scores x × step, so that a higher x is better at every rung.
func climb(_ context.Context, t *Trial[float64]) error {
	for step := range t.Steps() {
		t.Report(t.Params * float64(step))
	}
	return nil
}

// replay reports fixed scores, a list for each trial.
func replay(scores ...[]float64) func(context.Context, *Trial[float64]) error {
	return func(_ context.Context, t *Trial[float64]) error {
		for step := range t.Steps() {
			t.Report(scores[t.Number-1][min(step, len(scores[t.Number-1]))-1])
		}
		return nil
	}
}

func TestASHA(t *testing.T) {
	study := Study[float64]{Space: unit, Scheduler: ASHA{Grace: 1, Max: 10, Factor: 2}, Trials: 6, Parallel: 1}
	r := Must(study.Run(t.Context(), replay(
		[]float64{4},          // the first always goes on
		[]float64{2},          // below 4
		[]float64{3},          // ties with the median of 2 and 4, and then meets 4 alone
		[]float64{5, 5, 5, 3}, // passes two rungs
		[]float64{math.NaN(), 9, 7},
		[]float64{9},
	)))
	var steps []int
	for _, trial := range r.Trials {
		steps = append(steps, trial.Steps)
	}
	if want := []int{10, 1, 2, 4, 10, 10}; !slices.Equal(steps, want) {
		t.Errorf("the trials took %v steps, want %v", steps, want)
	}
	if r.Trial != 5 || r.Score != 9 || r.BestStep != 2 || r.State != Finished ||
		r.Trials[1].Reason != "2 at step 1 is worse than the cutoff 4" {
		t.Errorf("the result is %+v", r)
	}
}

func TestSettingsDependOnlyOnSeedTrialAndName(t *testing.T) {
	type hyper struct {
		Size int
		LR   float64
	}
	run := func(parallel int, extra bool) (all []hyper) {
		all = make([]hyper, 600)
		Must(Study[hyper]{Trials: len(all), Parallel: parallel, Space: func(d *Draw) hyper {
			if extra {
				d.Uniform("extra", 0, 1)
			}
			return hyper{Choice(d, "size", 1, 2, 3), d.LogUniform("lr", 1e-4, 1e-1)}
		}}.Run(t.Context(), func(_ context.Context, t *Trial[hyper]) error {
			all[t.Number-1] = t.Params
			t.Report(0)
			return nil
		}))
		return all
	}
	all := run(1, false)
	if !slices.Equal(run(4, true), all) {
		t.Error("parallel trials or another setting changed the settings")
	}
	cells := map[[2]int]int{}
	for _, h := range all {
		cells[[2]int{h.Size, int(math.Floor(math.Log10(h.LR)))}]++
	}
	for cell, n := range cells {
		if len(cells) != 9 || n < 40 || n > 95 {
			t.Errorf("%d of 600 trials have size and decade %v, want about a ninth", n, cell)
		}
	}
}

func TestTrialsRunAtOnce(t *testing.T) {
	var started sync.WaitGroup
	started.Add(3)
	study := Study[float64]{Space: unit, Trials: 3, Parallel: 3, Minimize: true}
	r := Must(study.Run(t.Context(), func(ctx context.Context, t *Trial[float64]) error {
		started.Done()
		started.Wait()
		return climb(ctx, t)
	}))
	if slices.ContainsFunc(r.Trials, func(s Status) bool { return s.Score < r.Score }) || r.Params != r.Score {
		t.Errorf("the result is %+v", r)
	}
}

func TestFailures(t *testing.T) {
	study := Study[float64]{Space: unit, Trials: 4, Dir: t.TempDir()}
	fail := func(context.Context, *Trial[float64]) error { return errors.New("no disk") }
	WantError(t, Err(study.Run(t.Context(), fail)), "no trial succeeded", "no disk")

	r := Must(study.Run(t.Context(), func(_ context.Context, t *Trial[float64]) error { // the same folder can be tried again
		t.Report([]float64{9, 9, math.Inf(1), 1}[t.Number-1])
		if t.Number == 1 {
			panic("oops")
		}
		return []error{2: errors.New("crashed"), 4: nil}[t.Number]
	}))
	for i, want := range []string{"panic: oops", "crashed", "it reported no finite score", ""} {
		if r.Trial != 4 || r.Trials[i].Reason != want {
			t.Errorf("trial %d ended with %q, want %q, and trial %d won", i+1, r.Trials[i].Reason, want, r.Trial)
		}
	}

	for want, space := range map[string]func(*Draw) float64{
		`"lr": a log-uniform range`: func(d *Draw) float64 { return d.LogUniform("lr", 0, 1) },
		`"x": expected a finite`:    func(d *Draw) float64 { return d.Uniform("x", 2, 1) },
		`"x": it is drawn twice`:    func(d *Draw) float64 { return unit(d) + unit(d) },
		`"c": there is nothing`:     func(d *Draw) float64 { return Choice[float64](d, "c") },
		"no Space":                  nil,
	} {
		WantError(t, Err(Study[float64]{Space: space}.Run(t.Context(), climb)), want)
	}
	WantError(t, Err(Study[float64]{Space: unit, Scheduler: ASHA{Factor: 1}}.Run(t.Context(), climb)), "factor")
}

func durable(dir string) Study[float64] {
	return Study[float64]{Space: unit, Scheduler: ASHA{Max: 4, Factor: 2}, Trials: 6, Parallel: 1, Seed: 3, Keep: 2, Key: "data", Dir: dir}
}

func TestAJournalCutAnywhereResumesToTheSameResult(t *testing.T) {
	whole := t.TempDir()
	want := Must(durable(whole).Run(t.Context(), climb))
	if kept := Must(filepath.Glob(filepath.Join(whole, "trial-*"))); len(kept) != 2 || !slices.Contains(kept, want.Dir) {
		t.Errorf("the folders kept are %v, and the best is %s", kept, want.Dir)
	}
	journal := Must(os.ReadFile(filepath.Join(whole, journalFile)))
	for cut := slices.Index(journal, '\n') + 1; cut <= len(journal); cut += 41 {
		dir := t.TempDir()
		WriteFile(filepath.Join(dir, journalFile), journal[:cut])
		got := Must(durable(dir).Run(t.Context(), climb))
		_, events, err := parseJournal(Must(os.ReadFile(filepath.Join(dir, journalFile))))
		ends := slices.DeleteFunc(events, func(e event) bool { return e.Event != eventEnd })
		if !reflect.DeepEqual(got.Trials, want.Trials) || got.Trial != want.Trial || len(ends) != 6 || err != nil {
			t.Fatalf("cut at byte %d: got %+v with %d ends and %v, want %+v", cut, got, len(ends), err, want)
		}
	}
}

func TestAnInterruptedTrialRunsAgain(t *testing.T) {
	study := durable(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	WantError(t, Err(study.Run(ctx, func(ctx context.Context, trial *Trial[float64]) error {
		if trial.Number == 3 {
			WantError(t, Err(study.Run(ctx, climb)), "in use")
			WriteFile(filepath.Join(trial.Dir, "stale"), nil)
			trial.Report(100)
			cancel()
		}
		return climb(ctx, trial)
	})), "canceled")

	var ran []int
	study.Trials = 7
	r := Must(study.Run(t.Context(), func(ctx context.Context, trial *Trial[float64]) error {
		ran = append(ran, trial.Number+100*len(Must(os.ReadDir(trial.Dir))))
		return climb(ctx, trial)
	}))
	if !slices.Equal(ran, []int{3, 4, 5, 6, 7}) || r.Score == 100 {
		t.Errorf("ran %v, with a best score of %v", ran, r.Score)
	}
}

func TestAJournalResumesOnlyAsTheSameSearch(t *testing.T) {
	dir := t.TempDir()
	Must(durable(dir).Run(t.Context(), climb))
	for want, change := range map[string]func(*Study[float64]){
		"seed 3, and this one has 4": func(s *Study[float64]) { s.Seed++ },
		"key data":                   func(s *Study[float64]) { s.Key = "other" },
		"scheduler asha":             func(s *Study[float64]) { s.Scheduler = nil },
		"another space":              func(s *Study[float64]) { s.Space = func(d *Draw) float64 { return d.Uniform("x", 0, 2) } },
	} {
		study := durable(dir)
		change(&study)
		WantError(t, Err(study.Run(t.Context(), climb)), want)
	}
	got := Must(durable(dir).Run(t.Context(), func(context.Context, *Trial[float64]) error { return errors.New("it ran again") }))
	if want := Must(durable("").Run(t.Context(), climb)); !reflect.DeepEqual(got.Trials, want.Trials) {
		t.Errorf("got %+v, want %+v", got.Trials, want.Trials)
	}
}

func TestAJournalKeepsPicksRetriesAndFailures(t *testing.T) {
	study := Study[float64]{Space: unit, Searcher: TPE, Trials: 2, Steps: 2, Metric: "loss", Minimize: true, Dir: t.TempDir()}
	const journal = `{"format":1,"seed":0,"minimize":true,"scheduler":"none","steps":2,"key":"","metric":"loss","searcher":"tpe","id":"wjqq6q4qlu"}
{"event":"start","trial":1,"config":{"x":0.25},"picks":{"x":0.25}}
{"event":"start","trial":2,"config":{"x":0.5},"picks":{"x":0.5}}
{"event":"report","trial":1,"step":1,"score":0}
{"event":"retry","trial":1,"reason":"exit status 1"}
{"event":"start","trial":1,"config":{"x":0.25},"picks":{"x":0.25}}
{"event":"report","trial":1,"step":1,"score":"NaN"}
{"event":"end","trial":2,"state":"failed","reason":"exit status 3"}
{"event":"report","trial":1,"step":2,"score":0.75}
{"event":"end","trial":1,"state":"finished"}
`
	WriteFile(filepath.Join(study.Dir, journalFile), []byte(journal))
	r := Must(study.Run(t.Context(), climb))
	if r.Params != 0.25 || r.Score != 0.75 || r.BestStep != 2 || r.Trials[1].Reason != "exit status 3" {
		t.Errorf("got %+v", r)
	}
}

func FuzzJournal(f *testing.F) {
	study := durable(f.TempDir())
	Must(study.Run(f.Context(), climb))
	f.Add(Must(os.ReadFile(filepath.Join(study.Dir, journalFile))))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, events, err := parseJournal(text)
		s := newSearch(Must(ASHA{}.newPruner()), func(trial int, picks map[string]float64) *Draw {
			_, d := durable("").draw(trial, picks)
			return d
		})
		if err != nil || s.replay(events, 0) != nil {
			return
		}
		for _, trial := range s.trials {
			if trial.State == Running {
				t.Fatalf("trial %d was restored unfinished", trial.Trial)
			}
		}
	})
}
