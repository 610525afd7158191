package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A State is where a trial stands.
type State string

// The states. The last three are final.
const (
	Running  State = "running"
	Finished State = "finished" // it took all its steps, or returned by itself
	Stopped  State = "stopped"  // by the scheduler, or for lack of time, after it had a score
	Failed   State = "failed"
)

// A Status describes a trial.
type Status struct {
	Trial    int            // from 1
	Config   map[string]any // its settings, by name
	State    State
	Reason   string  // why it stopped or failed; while it runs, why it had to begin again
	Steps    int     // reported so far
	Score    float64 // its best finite report, if BestStep is not 0
	BestStep int

	// Numbers are the others in the report of its BestStep, and the last value of any that this report lacks.
	Numbers map[string]float64

	flags  map[string]string // the argument of each setting that is a flag
	absent []string          // the settings that it does not have
}

// succeeded reports whether the trial has ended with a score.
func (s Status) succeeded() bool { return s.State != Running && s.State != Failed && s.BestStep > 0 }

// A Result describes a search's best trial by its first metric. Of equals, that is the best by the other metrics in
// turn, and then the one with the lowest number.
type Result[P any] struct {
	Status
	Params P
	Seed   uint64   // that of its [Trial]
	Dir    string   // its folder, if the Study has a Dir
	Trials []Status // all that have ended; see also [Importance]
	Front  []Status // the [Front] of those
}

// result describes a search in which no trial is running.
func (s Study[P]) result(search *search) (r Result[P], err error) {
	for _, n := range slices.Sorted(maps.Keys(search.trials)) {
		r.Trials = append(r.Trials, search.trials[n].Status)
	}
	switch {
	case len(r.Trials) == 0:
		return r, errors.New("the search's time ran out before any trial had a score")
	case len(search.ranking) == 0:
		return r, fmt.Errorf("no trial succeeded; trial %d: %s", r.Trials[0].Trial, r.Trials[0].Reason)
	}
	best := search.ranking[0]
	r.Status = best.Status
	r.Front = Front(r.Trials, s.Minimize, s.Others)
	r.Seed = trialSeed(s.Seed, best.Trial)
	r.Dir = search.trialDir(best.Trial)
	r.Params, _ = s.draw(best.Trial, best.picks)
	return r, nil
}

// formatValue returns a string as it is, and anything else as JSON. It returns "" for what JSON cannot hold.
func formatValue(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return ""
	}
	return strings.TrimSpace(out.String())
}
