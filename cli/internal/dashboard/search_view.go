package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// pageSize is the number of rows on a page of the table of trials.
const pageSize = 20

// These bound the trials that a search's charts draw.
const (
	drawnSample  = 300 // about this many, sampled from all
	drawnBest    = 10  // and the best ones
	drawnRunning = 64  // and up to this many that are running
)

// A query chooses a page of a search's table.
type query struct {
	sort    string // "trial", "step", "state" or "config.NAME"; anything else is the rank
	reverse bool
	state   string // if not empty, the only state to list
	page    int    // from 0
}

// A searchView is what the page shows of a search. It holds a bounded number of trials, but its counts cover all.
type searchView struct {
	journalHeader
	Total    int            `json:"total"`
	States   map[string]int `json:"states"`   // how many trials are in each state
	Stops    map[int]int    `json:"stops"`    // how many were stopped at each step
	Settings []string       `json:"settings"` // the names in the trials' configs, in order
	Best     *trial         `json:"best"`     // nil until a trial that has not failed has a score
	Drawn    []trial        `json:"drawn"`    // for the charts
	Rows     []trial        `json:"rows"`     // for this page of the table
	Page     int            `json:"page"`
	Pages    int            `json:"pages"`
}

func (s *search) view(q query) any {
	ranked := slices.SortedFunc(maps.Values(s.trials), s.compareTrials)
	v := searchView{
		journalHeader: s.header,
		Total:         len(ranked),
		States:        map[string]int{},
		Stops:         map[int]int{},
		Settings:      settingNames(ranked),
		Drawn:         trialsToDraw(ranked),
		Rows:          []trial{},
	}
	for _, t := range ranked {
		v.States[t.State]++
		if t.State == stopped {
			v.Stops[t.Step]++
		}
	}
	if len(ranked) > 0 && ranked[0].Score.finite && ranked[0].State != failed {
		best := *ranked[0]
		v.Best = &best
	}

	rows := q.filterAndSort(ranked)
	v.Pages = max((len(rows)+pageSize-1)/pageSize, 1)
	v.Page = min(max(q.page, 0), v.Pages-1)
	start := v.Page * pageSize
	end := min(start+pageSize, len(rows))
	for _, t := range rows[start:end] {
		v.Rows = append(v.Rows, *t)
	}
	return v
}

// settingNames returns the sorted names of the settings that any trial has.
func settingNames(trials []*trial) []string {
	set := map[string]bool{}
	for _, t := range trials {
		for name := range t.Config {
			set[name] = true
		}
	}
	names := slices.AppendSeq([]string{}, maps.Keys(set)) // never nil, which would be encoded as null
	slices.Sort(names)
	return names
}

// trialsToDraw returns copies of the trials that the charts draw, with their Points.
func trialsToDraw(ranked []*trial) []trial {
	drawn := []trial{}
	runningSoFar := 0
	for rank, t := range ranked {
		if t.State == running {
			runningSoFar++
		}
		drawAsRunning := t.State == running && runningSoFar <= drawnRunning
		if rank < drawnBest || drawAsRunning || inSample(t.Number, len(ranked)) {
			copied := *t
			copied.Points = t.curve.points()
			drawn = append(drawn, copied)
		}
	}
	return drawn
}

// inSample reports whether a trial is among about drawnSample that are chosen from total. The choice is by a hash of
// the trial's number, so the sample is stable as a search grows, and does not line up with the pattern of a grid.
func inSample(number, total int) bool {
	// This is hash/2²⁴ < drawnSample/total, in integers.
	const hashBits = 24
	hash := mix.Key(0, uint64(number)) >> (64 - hashBits)
	return hash*uint64(total) < drawnSample<<hashBits
}

// filterAndSort returns the rows of the table, in the memory of ranked. Rows that tie keep the order of their ranks.
func (q query) filterAndSort(ranked []*trial) []*trial {
	rows := slices.DeleteFunc(ranked, func(t *trial) bool { return q.state != "" && t.State != q.state })
	setting, bySetting := strings.CutPrefix(q.sort, "config.")
	slices.SortStableFunc(rows, func(a, b *trial) int {
		switch {
		case bySetting:
			return compareSettings(a.Config[setting], b.Config[setting])
		case q.sort == "trial":
			return cmp.Compare(a.Number, b.Number)
		case q.sort == "step":
			return cmp.Compare(a.Step, b.Step)
		case q.sort == "state":
			return cmp.Compare(a.State, b.State)
		}
		return 0
	})
	if q.reverse {
		slices.Reverse(rows)
	}
	return rows
}

// compareSettings puts numbers first, and orders the rest as text.
func compareSettings(a, b any) int {
	x, aIsNumber := a.(float64)
	y, bIsNumber := b.(float64)
	switch {
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y)
	case aIsNumber || bIsNumber:
		return trueFirst(aIsNumber, bIsNumber)
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}
