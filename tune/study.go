// Package tune searches for the settings that give an objective its best score. It runs trials in parallel,
// stops poor ones early, and keeps a journal from which the same search resumes. It knows nothing of models.
//
// The objective is a Go function ([Study.Run]), or any program, here or on a cluster ([Study.RunCommand]).
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Study describes a search over settings of type P.
type Study[P any] struct {
	Space     func(*Draw) P // draws a trial's settings; see also [ReadSpace]
	Searcher  Searcher
	Scheduler Scheduler // nil means that no trial is stopped early
	Trials    int       // in all; 0 means one for each cell of the space's grids, or without any, 8, after Start
	Steps     int       // the most that a trial takes; 0 means the Scheduler's limit, or else 1
	Parallel  int       // trials at once; 0 means GOMAXPROCS
	Metric    string    // the name of the score
	Minimize  bool      // a lower score is better
	Seed      uint64

	// Others are further metrics, which trials give to [Trial.ReportWith]. The Scheduler and TPE then seek the [Front],
	// whose trials all keep their folders.
	Others []Metric
	// Start has settings for the first trials, which the space must allow. What an entry leaves out is drawn.
	Start []map[string]any

	// Repeatable judges a trial only against those with lower numbers, for which it waits. The stops and the winner
	// are then the same at any Parallel, and after any interruption. It does not suit TPE.
	Repeatable bool

	Retries     int           // how often a trial that fails is run again
	RetryFailed bool          // the trials that the journal holds as failed run again, with the same settings
	Timeout     time.Duration // ends a trial's context; 0 means never
	Budget      time.Duration // after which this run stops its trials, and starts no more; 0 means never

	// Dir holds the journal and a folder for each trial. If it is empty, nothing is stored.
	// A search that was cut short keeps its finished trials, and runs the others from their first step.
	Dir string
	// Key describes whatever else the scores depend on, such as the data. A journal with another Key is refused.
	Key string
	// Keep is how many of the best trials keep their folders; 0 means that all trials do.
	Keep int

	// Observe, if set, is told each change in a trial, one at a time. It should return quickly.
	Observe func(Status)

	cells    []int    // of a grid with conditions, once the study is open
	patterns []string // of its Command
}

// A Searcher is a way to choose settings. Under each, a [Grid] is gone through in order.
type Searcher string

// The searchers. Under the first two, a trial's settings depend only on the seed and its number.
const (
	Random     Searcher = ""
	Exhaustive Searcher = "grid" // takes each Choice as a Grid too
	TPE        Searcher = "tpe"  // learns from the trials that have ended, after ten random ones
)

const (
	defaultTrials = 8
	maxTrials     = 10_000_000
)

var errNoSpace = errors.New("the study has no Space")

// Run calls objective for each trial that the journal lacks, and returns the best. A trial that returns an error
// or panics is recorded as failed, and the search goes on, unless the first five all do.
func (s Study[P]) Run(ctx context.Context, objective func(context.Context, *Trial[P]) error) (Result[P], error) {
	search, err := s.open()
	if err != nil {
		return Result[P]{}, err
	}
	defer search.journal.close()
	return s.run(ctx, search, objective)
}

// Cells returns the number of combinations in the space's grids, or 1 if it has none.
// A conditional grid counts only where it is drawn, as long as there are at most 65,536 combinations.
func (s Study[P]) Cells() (int, error) {
	if s.Space == nil {
		return 0, errNoSpace
	}
	count, _, err := s.listCells()
	return count, err
}

// Settings returns the sorted names of the first trial's settings, with those that it declares [Draw.Absent].
// For a space from [ReadSpace], that is all of them.
func (s Study[P]) Settings() []string {
	_, d := s.draw(1, nil)
	names := slices.AppendSeq(d.absent, maps.Keys(d.config))
	slices.Sort(names)
	return names
}

// draw calls Space for a trial. Where there are suggested picks, it takes them in place of random ones.
func (s Study[P]) draw(trial int, suggested map[string]float64) (P, *Draw) {
	d := s.newDraw(trial, s.cellOf(trial))
	d.suggested = suggested
	if trial <= len(s.Start) {
		d.given = s.Start[trial-1]
	}
	return s.Space(d), d
}

func (s Study[P]) newDraw(trial, cell int) *Draw {
	d := &Draw{seed: trialSeed(s.Seed, trial), cell: cell, allGrid: s.Searcher == Exhaustive, config: map[string]any{}}
	if s.Searcher == TPE {
		d.picks = map[string]float64{}
		d.domains = map[string]domain{}
	}
	return d
}

// validate checks the study's settings, lists its cells, and gives Trials its default.
func (s *Study[P]) validate() error {
	if s.Space == nil {
		return errNoSpace
	}
	cells, listed, err := s.listCells()
	if err != nil {
		return err
	}
	s.cells = listed
	if err := s.checkStart(); err != nil {
		return err
	}
	named := map[string]bool{s.Metric: true, "": true}
	for _, m := range s.Others {
		if named[m.Name] {
			return fmt.Errorf("each metric needs a name of its own, found %q again", m.Name)
		}
		named[m.Name] = true
	}
	if s.Trials == 0 {
		s.Trials = defaultTrials
		if cells > 1 {
			s.Trials = cells
		}
		s.Trials += len(s.Start)
	}

	negative := min(s.Trials, s.Steps, s.Parallel, s.Keep, s.Retries) < 0 || min(s.Timeout, s.Budget) < 0
	switch {
	case s.Trials > maxTrials || negative:
		return fmt.Errorf("expected up to %d trials and nothing negative, "+
			"found Trials %d, Steps %d, Parallel %d, Keep %d, Retries %d, Timeout %v and Budget %v",
			maxTrials, s.Trials, s.Steps, s.Parallel, s.Keep, s.Retries, s.Timeout, s.Budget)
	case s.Searcher != Random && s.Searcher != Exhaustive && s.Searcher != TPE:
		return fmt.Errorf("there is no searcher %q", s.Searcher)
	case s.Searcher == TPE && s.Repeatable:
		return errors.New("TPE cannot be repeatable, since its settings depend on which trials have ended")
	}
	return nil
}

// open validates the study, and returns its search with the trials restored that the journal has.
// The caller must close the search's journal.
func (s *Study[P]) open() (*search, error) {
	wholeGrid := s.Trials == 0
	if err := s.validate(); err != nil {
		return nil, err
	}
	pruner, err := cmp.Or[Scheduler](s.Scheduler, noPruner{}).newPruner()
	if err != nil {
		return nil, err
	}

	search := newSearch(pruner, func(trial int, picks map[string]float64) *Draw {
		_, d := s.draw(trial, picks)
		return d
	})
	search.dir = s.Dir
	search.maxSteps = stepLimit(s.Steps, pruner.maxSteps())
	search.keep = s.Keep
	search.goals = goals{minimize: s.Minimize, others: s.Others}
	search.repeatable = s.Repeatable
	search.observe = s.Observe
	if s.Searcher == TPE {
		search.tpe = &tpe{seed: s.Seed, draw: search.draw, several: len(s.Others) > 0}
	}

	journal, past, err := openJournal(s.Dir, header{
		Format:     journalFormat,
		Seed:       s.Seed,
		Minimize:   s.Minimize,
		Scheduler:  pruner.String(),
		Steps:      search.maxSteps,
		Key:        s.Key,
		Metric:     s.Metric,
		Others:     s.Others,
		Patterns:   s.patterns,
		Listed:     s.cells != nil,
		Searcher:   s.Searcher,
		Repeatable: s.Repeatable,
	})
	if err != nil {
		return nil, err
	}
	search.journal = journal
	if journal != nil && !journal.listed && s.cells != nil { // an earlier Gaggle began it, and took every cell
		s.cells = nil
		if wholeGrid {
			_, first := s.draw(1, nil)
			s.Trials = first.gridSize()
		}
	}
	search.total = s.Trials
	retryUpTo := 0
	if s.RetryFailed {
		retryUpTo = s.Trials
	}
	if err := search.replay(past, retryUpTo); err != nil {
		journal.close()
		return nil, err
	}
	return search, nil
}

// stepLimit returns the lower of two limits on a trial's steps, where 0 means none. With neither, it is one step.
func stepLimit(a, b int) int {
	if a > 0 && b > 0 {
		return min(a, b)
	}
	return cmp.Or(a, b, 1)
}
