package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
	"github.com/charmbracelet/x/ansi"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/tune"
)

const (
	maxTableRows  = 16
	maxValueWidth = 24                    // in columns, of a setting's value
	redrawDelay   = 60 * time.Millisecond // over which changes are gathered into one redraw
)

// A trialTable shows a search: as a live table on a terminal, and elsewhere as a line for each trial that ends.
//
// The search calls observe, and a timer calls redraw. Those two and close take mu, and the other methods need it held.
type trialTable struct {
	display    *term.Display
	total      int // the trials of the whole search
	metricName string
	stepName   string // "step" or "epoch"
	minimize   bool

	mu             sync.Mutex
	trials         map[int]tune.Status // the latest of each, by number
	ended          int
	restored       int // trials that came from the journal, and are not yet announced
	restoredFailed int // those of them that failed
	redrawPending  bool
}

func newTrialTable(display *term.Display, total int, metricName, stepName string, minimize bool) *trialTable {
	return &trialTable{
		display:    display,
		total:      total,
		metricName: metricName,
		stepName:   stepName,
		minimize:   minimize,
		trials:     map[int]tune.Status{},
	}
}

// observe takes a trial's new status. It is a study's Observe.
func (t *trialTable) observe(s tune.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.trials[s.Trial]
	t.trials[s.Trial] = s
	ended := s.State != tune.Running
	if ended {
		t.ended++
	}
	if ended && !known { // it ran before this process resumed the search
		t.restored++
		if s.State == tune.Failed {
			t.restoredFailed++
		}
		return
	}

	t.announceRestored()
	switch {
	case s.State == tune.Failed:
		t.display.Printf("trial %d failed: %s (%s)", s.Trial, s.Reason, settingsText(s.Config))
	case !ended && s.Steps == 0 && s.Reason != "":
		t.display.Printf("trial %d begins again: %s", s.Trial, s.Reason)
	case ended && !t.display.IsTerminal():
		t.display.Printf("trial %d %s after %s %d: %s %s (%s)",
			s.Trial, s.State, t.stepName, s.Steps, t.metricName, metricText(s.Score), settingsText(s.Config))
	}

	if t.display.IsTerminal() && !t.redrawPending {
		t.redrawPending = true
		time.AfterFunc(redrawDelay, t.redraw)
	}
}

// redraw shows the table, unless it has been closed since the timer was set.
func (t *trialTable) redraw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.redrawPending {
		t.redrawPending = false
		t.display.Show(t.render())
	}
}

// close leaves the table on the screen, without the trials that were cut short.
func (t *trialTable) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.redrawPending = false
	t.announceRestored()
	maps.DeleteFunc(t.trials, func(_ int, s tune.Status) bool { return s.State == tune.Running })

	t.display.Clear()
	if len(t.trials) > 0 && t.display.IsTerminal() {
		t.display.Show(t.render())
		t.display.Keep()
	}
}

// announceRestored writes one line for all the trials that came from the journal.
func (t *trialTable) announceRestored() {
	if t.restored > 0 {
		t.display.Printf("The journal already holds %s.", count(t.restored, "trial"))
	}
	if t.restoredFailed > 0 {
		t.display.Printf("Of those, %d failed, which --retry-failed runs again.", t.restoredFailed)
	}
	t.restored, t.restoredFailed = 0, 0
}

// render returns the table, with a note of what it leaves out. There must be at least one trial.
func (t *trialTable) render() string {
	trials, best := t.chooseRows()
	all := map[string]any{}
	for _, s := range trials {
		maps.Copy(all, s.Config)
	}
	settings := slices.Sorted(maps.Keys(all))

	// Drop the last settings until the table fits. Each takes at least 4 columns.
	width := t.display.Width()
	shown := min(len(settings), width/4)
	view := t.renderGrid(trials, best, settings[:shown])
	for shown > 0 && lipgloss.Width(view) > width {
		shown--
		view = t.renderGrid(trials, best, settings[:shown])
	}

	var notes []string
	if t.ended < t.total || len(trials) < len(t.trials) {
		notes = append(notes, fmt.Sprintf("%d of %d trials have ended", t.ended, t.total))
	}
	if shown < len(settings) {
		notes = append(notes, "no room for "+count(len(settings)-shown, "more setting"))
	}
	if len(notes) == 0 {
		return view
	}
	return view + "\n" + term.Faint.Render(" "+strings.Join(notes, "; "))
}

// chooseRows returns the trials to show, in order of number, and the number of the best, or 0 if none has a score.
// If not all fit, the best comes first, then those that are running, and then the others by score.
func (t *trialTable) chooseRows() (trials []tune.Status, best int) {
	trials = slices.SortedFunc(maps.Values(t.trials), t.compareTrials)
	if first := trials[0]; hasScore(first) && first.State != tune.Failed {
		best = first.Trial
	}
	slices.SortStableFunc(trials[1:], func(a, b tune.Status) int {
		return compareBools(a.State != tune.Running, b.State != tune.Running)
	})
	trials = trials[:min(len(trials), maxTableRows)]
	slices.SortFunc(trials, func(a, b tune.Status) int { return cmp.Compare(a.Trial, b.Trial) })
	return trials, best
}

// compareTrials orders trials from best to worst. After those with a score come those with none, and then the failed.
func (t *trialTable) compareTrials(a, b tune.Status) int {
	byFailure := compareBools(a.State == tune.Failed, b.State == tune.Failed)
	byReported := compareBools(!hasScore(a), !hasScore(b))
	byScore := cmp.Compare(b.Score, a.Score)
	if t.minimize {
		byScore = -byScore
	}
	byNumber := cmp.Compare(a.Trial, b.Trial)
	return cmp.Or(byFailure, byReported, byScore, byNumber)
}

func hasScore(s tune.Status) bool { return s.BestStep > 0 }

// compareBools orders false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// renderGrid draws a row for each trial, with a column for each of the settings.
func (t *trialTable) renderGrid(trials []tune.Status, best int, settings []string) string {
	headers := []string{"trial", "state"}
	for _, name := range settings {
		headers = append(headers, term.Plain(name))
	}
	headers = append(headers, t.stepName+"s", term.Plain(t.metricName))

	grid := table.New().
		Border(lipgloss.RoundedBorder()).
		BorderStyle(term.Faint).
		BorderColumn(false).
		Headers(headers...).
		StyleFunc(cellStyles(trials, best))
	for _, s := range trials {
		grid.Row(trialCells(s, settings)...)
	}
	return grid.Render()
}

// trialCells returns a trial's row.
func trialCells(s tune.Status, settings []string) []string {
	cells := []string{fmt.Sprint(s.Trial), string(s.State)}
	for _, name := range settings {
		text := ""
		if value, present := s.Config[name]; present {
			text = term.Plain(valueText(value))
		}
		cells = append(cells, ansi.Truncate(text, maxValueWidth, "…"))
	}
	score := ""
	if hasScore(s) {
		score = metricText(s.Score)
	}
	return append(cells, fmt.Sprint(s.Steps), score)
}

var stateStyles = map[tune.State]lipgloss.Style{
	tune.Running: term.Busy,
	tune.Stopped: term.Faint,
	tune.Failed:  term.Bad,
}

// cellStyles colours each row by its trial's state, and makes the best stand out.
func cellStyles(trials []tune.Status, best int) table.StyleFunc {
	const stateColumn = 1
	return func(row, column int) lipgloss.Style {
		var style lipgloss.Style
		switch {
		case row == table.HeaderRow:
			style = style.Bold(true)
		case trials[row].Trial == best:
			style = term.Good.Bold(true)
		default:
			style = stateStyles[trials[row].State]
		}
		if column == stateColumn {
			return style.Width(len(tune.Finished)) // the longest state, with no padding so that the table fits 80 columns
		}
		return style.Padding(0, 1).Align(lipgloss.Right)
	}
}
