// Package tune searches for the settings that give an objective its best score. It runs trials in parallel,
// stops poor ones early, and keeps a journal from which the same search resumes. It knows nothing of models.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

// A Study describes a random search over settings of type P.
type Study[P any] struct {
	// Space draws a trial's settings. They depend only on Seed and the trial's number.
	Space     func(*Draw) P
	Scheduler Scheduler // nil means that no trial is stopped early
	Trials    int       // 0 means 8
	Steps     int       // the most that a trial takes; 0 means the Scheduler's limit, or else 1
	Parallel  int       // trials at once; 0 means GOMAXPROCS
	Minimize  bool      // a lower score is better
	Seed      uint64

	// Dir holds the journal and a folder for each trial. If it is empty, nothing is stored.
	// A search that was cut short keeps its finished trials, and runs the others from their first step.
	Dir string
	// Key describes whatever else the scores depend on, such as the data. A journal with another Key is refused.
	Key string
	// Keep is how many of the best trials keep their folders; 0 means all.
	Keep int

	// Observe, if set, is told each change in a trial, one at a time. It should return quickly.
	Observe func(Status)
}

// A State is where a trial stands.
type State string

// The states. The last three are final.
const (
	Running  State = "running"
	Finished State = "finished" // it took all its steps, or returned by itself
	Stopped  State = "stopped"  // by the scheduler
	Failed   State = "failed"
)

// A Status describes a trial.
type Status struct {
	Trial    int            // from 1
	Config   map[string]any // its settings, by name
	State    State
	Reason   string  // why it stopped or failed
	Steps    int     // reported so far
	Score    float64 // its best finite report, if BestStep is not 0
	BestStep int
}

// A Result describes a search's best trial. Of equals, that is the one with the lowest number.
type Result[P any] struct {
	Status
	Params P
	Dir    string   // its folder, if the Study has a Dir
	Trials []Status // all of them
}

// Run calls objective for each trial that the journal lacks, and returns the best.
// A trial that returns an error or panics is recorded as failed, and the search goes on. Run fails if they all do.
func (s Study[P]) Run(ctx context.Context, objective func(context.Context, *Trial[P]) error) (Result[P], error) {
	if s.Space == nil {
		return Result[P]{}, errors.New("the study has no Space")
	}
	if s.Trials < 0 || s.Trials > maxTrials || s.Steps < 0 || s.Parallel < 0 || s.Keep < 0 {
		return Result[P]{}, fmt.Errorf("expected up to %d trials and no negative count, found Trials %d, Steps %d, Parallel %d and Keep %d",
			maxTrials, s.Trials, s.Steps, s.Parallel, s.Keep)
	}
	s.Trials = cmp.Or(s.Trials, 8)
	search, err := s.open()
	if err != nil {
		return Result[P]{}, err
	}
	defer search.journal.close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var workers sync.WaitGroup
	var next atomic.Int64
	for range min(cmp.Or(s.Parallel, runtime.GOMAXPROCS(0)), s.Trials) {
		workers.Go(func() {
			for n := int(next.Add(1)); n <= s.Trials && ctx.Err() == nil; n = int(next.Add(1)) {
				if err := s.runTrial(ctx, search, n, objective); err != nil {
					cancel(err)
				}
			}
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		return Result[P]{}, context.Cause(ctx)
	}
	return s.result(search)
}

const maxTrials = 10_000_000

func (s Study[P]) draw(trial int) (P, map[string]any, error) {
	d := newDraw(s.Seed, trial)
	params := s.Space(d)
	return params, d.config, d.err
}

func (s Study[P]) open() (*search, error) {
	if _, _, err := s.draw(1); err != nil {
		return nil, err
	}
	scheduler := s.Scheduler
	if scheduler == nil {
		scheduler = patient{}
	}
	judge, err := scheduler.newJudge()
	if err != nil {
		return nil, err
	}
	search := &search{dir: s.Dir, judge: judge, minimize: s.Minimize, keep: s.Keep, observe: s.Observe, trials: map[int]*Status{}}
	search.maxSteps = min(cmp.Or(s.Steps, judge.limit(), 1), cmp.Or(judge.limit(), s.Steps, 1))
	header := header{Format: format, Seed: s.Seed, Minimize: s.Minimize, Scheduler: judge.String(), Steps: search.maxSteps, Key: s.Key}
	journal, past, err := openJournal(s.Dir, header)
	if err != nil {
		return nil, err
	}
	search.journal = journal
	if err := search.replay(past, func(trial int) map[string]any { _, config, _ := s.draw(trial); return config }); err != nil {
		journal.close()
		return nil, err
	}
	return search, nil
}

// runTrial returns an error only if the whole search cannot go on.
func (s Study[P]) runTrial(ctx context.Context, search *search, n int, objective func(context.Context, *Trial[P]) error) error {
	params, config, err := s.draw(n)
	if err != nil {
		return err
	}
	status, err := search.start(n, config)
	if status == nil {
		return err
	}
	t := &Trial[P]{Number: n, Params: params, Seed: trialSeed(s.Seed, n), Dir: search.trialDir(n), ctx: ctx, search: search, status: status}
	failure := t.call(objective)
	if t.err != nil || ctx.Err() != nil { // cut short, so it stays unfinished in the journal
		return t.err
	}
	return search.end(status, t.verdict, failure)
}

func (s Study[P]) result(search *search) (Result[P], error) {
	var r Result[P]
	for n := 1; len(r.Trials) < len(search.trials); n++ {
		if status := search.trials[n]; status != nil {
			r.Trials = append(r.Trials, *status)
		}
	}
	if len(search.ranking) == 0 {
		return r, fmt.Errorf("no trial succeeded; trial 1: %s", r.Trials[0].Reason)
	}
	r.Status = *search.ranking[0]
	r.Params, _, _ = s.draw(r.Trial)
	r.Dir = search.trialDir(r.Trial)
	return r, nil
}
