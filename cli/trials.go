package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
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

// A trialTable shows a search: as a live table on a terminal, and elsewhere as a line for each trial that ends.
type trialTable struct {
	display      *term.Display
	total        int
	metric, step string // what they are called
	minimize     bool

	mu       sync.Mutex
	trials   map[int]tune.Status
	ended    int
	restored int  // from the journal, and not yet announced
	stale    bool // whether a redraw is on its way
}

func newTrialTable(d *term.Display, total int, metric, step string, minimize bool) *trialTable {
	return &trialTable{display: d, total: total, metric: metric, step: step, minimize: minimize, trials: map[int]tune.Status{}}
}

func (t *trialTable) observe(s tune.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, began := t.trials[s.Trial]
	if t.trials[s.Trial] = s; s.State != tune.Running {
		t.ended++
	}
	if !began && s.State != tune.Running {
		t.restored++
		return
	}
	switch t.announceRestored(); {
	case s.State == tune.Failed:
		t.display.Printf("trial %d failed: %s (%s)", s.Trial, s.Reason, settingsText(s.Config))
	case s.State == tune.Running && s.Steps == 0 && s.Reason != "":
		t.display.Printf("trial %d begins again: %s", s.Trial, s.Reason)
	case s.State != tune.Running && !t.display.IsTerminal():
		t.display.Printf("trial %d %s after %s %d: %s %s (%s)", s.Trial, s.State, t.step, s.Steps, t.metric, numberText(s.Score), settingsText(s.Config))
	}
	if t.display.IsTerminal() && !t.stale {
		t.stale = true
		time.AfterFunc(60*time.Millisecond, t.redraw)
	}
}

func (t *trialTable) redraw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale {
		t.stale = false
		t.display.Show(t.render())
	}
}

func (t *trialTable) announceRestored() {
	if t.restored > 0 {
		t.display.Printf("The journal already holds %s.", count(t.restored, "trial"))
		t.restored = 0
	}
}

// close leaves the table on the screen, without the trials that were cut short.
func (t *trialTable) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stale = false
	t.announceRestored()
	maps.DeleteFunc(t.trials, func(_ int, s tune.Status) bool { return s.State == tune.Running })
	if t.display.Show(""); len(t.trials) > 0 && t.display.IsTerminal() {
		t.display.Show(t.render())
		t.display.Keep()
	}
}

const mostRows = 16

// shown returns the running trials and the best of the others, in order, and the number of the best.
func (t *trialTable) shown() (trials []tune.Status, best int) {
	trials = slices.SortedFunc(maps.Values(t.trials), func(a, b tune.Status) int {
		better := cmp.Compare(b.Score, a.Score)
		if t.minimize {
			better = -better
		}
		return cmp.Or(last(a.State == tune.Failed, b.State == tune.Failed), last(a.BestStep == 0, b.BestStep == 0), better, a.Trial-b.Trial)
	})
	if trials[0].BestStep > 0 && trials[0].State != tune.Failed {
		best = trials[0].Trial
	}
	slices.SortStableFunc(trials[1:], func(a, b tune.Status) int { return last(a.State != tune.Running, b.State != tune.Running) })
	trials = trials[:min(len(trials), mostRows)]
	slices.SortFunc(trials, func(a, b tune.Status) int { return a.Trial - b.Trial })
	return trials, best
}

func numberText(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 0.01 || size >= 1e4) {
		return fmt.Sprintf("%.4g", x)
	}
	return fmt.Sprintf("%.4f", x)
}

// last orders true after false.
func last(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

var stateStyles = map[tune.State]lipgloss.Style{tune.Running: term.Busy, tune.Stopped: term.Faint, tune.Failed: term.Bad}

// render leaves out the last settings if there is no room for them and the score.
func (t *trialTable) render() string {
	trials, best := t.shown()
	names, width := slices.Sorted(maps.Keys(trials[0].Config)), t.display.Width()
	n := min(len(names), width/4)
	view := t.draw(trials, best, names[:n])
	for n > 0 && lipgloss.Width(view) > width {
		n--
		view = t.draw(trials, best, names[:n])
	}
	var notes []string
	if t.ended < t.total || len(trials) < len(t.trials) {
		notes = append(notes, fmt.Sprintf("%d of %d trials have ended", t.ended, t.total))
	}
	if n < len(names) {
		notes = append(notes, "no room for "+count(len(names)-n, "more setting"))
	}
	if len(notes) == 0 {
		return view
	}
	return view + "\n" + term.Faint.Render(" "+strings.Join(notes, "; "))
}

func (t *trialTable) draw(trials []tune.Status, best int, names []string) string {
	const stateColumn = 1
	var headers []string
	for _, name := range names {
		headers = append(headers, term.Plain(name))
	}
	view := table.New().Border(lipgloss.RoundedBorder()).BorderStyle(term.Faint).BorderColumn(false).
		Headers(slices.Concat([]string{"trial", "state"}, headers, []string{t.step + "s", term.Plain(t.metric)})...).
		StyleFunc(func(row, column int) (style lipgloss.Style) {
			switch {
			case row == table.HeaderRow:
				style = style.Bold(true)
			case trials[row].Trial == best:
				style = term.Good.Bold(true)
			default:
				style = stateStyles[trials[row].State]
			}
			if column == stateColumn {
				return style.Width(len(tune.Finished)) // the whole must fit 80 columns
			}
			return style.Padding(0, 1).Align(lipgloss.Right)
		})
	for _, s := range trials {
		row, score := []string{fmt.Sprint(s.Trial), string(s.State)}, ""
		for _, name := range names {
			row = append(row, ansi.Truncate(term.Plain(valueText(s.Config[name])), 24, "…"))
		}
		if s.BestStep > 0 {
			score = numberText(s.Score)
		}
		view.Row(append(row, fmt.Sprint(s.Steps), score)...)
	}
	return view.Render()
}
