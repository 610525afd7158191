package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/sheet"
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
}

// A Result describes a search's best trial. Of equals, that is the one with the lowest number.
type Result[P any] struct {
	Status
	Params P
	Seed   uint64   // that of its [Trial]
	Dir    string   // its folder, if the Study has a Dir
	Trials []Status // all that have ended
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
	r.Seed = trialSeed(s.Seed, best.Trial)
	r.Dir = search.trialDir(best.Trial)
	r.Params, _ = s.draw(best.Trial, best.picks)
	return r, nil
}

// WriteCSV writes a line for each trial. Text that a spreadsheet would take for a formula gets an apostrophe first.
func (r Result[P]) WriteCSV(w io.Writer) error {
	settings := map[string]any{}
	for _, t := range r.Trials {
		maps.Copy(settings, t.Config)
	}
	names := slices.Sorted(maps.Keys(settings))

	rows := [][]string{slices.Concat([]string{"trial", "state", "score", "step", "steps"}, names, []string{"reason"})}
	for _, t := range r.Trials {
		rows = append(rows, csvRow(t, names))
	}
	return sheet.WriteCSV(w, rows)
}

// csvRow returns the cells of a trial, with those of the named settings.
func csvRow(t Status, names []string) []string {
	var score, bestStep string
	if t.BestStep > 0 {
		score = formatValue(t.Score)
		bestStep = formatValue(t.BestStep)
	}
	row := []string{formatValue(t.Trial), string(t.State), score, bestStep, formatValue(t.Steps)}
	for _, name := range names {
		cell := ""
		if value := t.Config[name]; value != nil {
			cell = formatValue(value)
		}
		row = append(row, cell)
	}
	return append(row, t.Reason)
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
