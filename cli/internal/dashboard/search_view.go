package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tune"
)

// pageSize is the number of rows on a page of the table of trials.
const pageSize = 20

// These bound the trials that a search's charts draw.
const (
	drawnSample  = 300 // about this many, sampled from all
	drawnBest    = 10  // and the best ones
	drawnRunning = 64  // and up to this many that are running
	drawnFront   = 200 // and of the front
)

// A query chooses a page of a search's table.
type query struct {
	sort    string // "trial", "step", "state", "metric.NAME" or "config.NAME"; anything else is the rank
	reverse bool
	state   string // if not empty, the only state to list, or "front"
	page    int    // from 0
	trial   int    // the one that is opened, or 0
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

	State      string             `json:"state"`
	Planned    int                `json:"planned"` // at least Total
	Front      int                `json:"front"`   // how many trials are on it, with several metrics
	Importance map[string]float64 `json:"importance"`
	Opened     *openedTrial       `json:"opened"` // nil unless the query names one that has started
}

// An openedTrial is all that is known of one trial.
type openedTrial struct {
	trial
	Command []string `json:"command"`
	Retried string   `json:"retried,omitempty"`
	Log     *logEnd  `json:"log"`
}

func (s *search) view(q query, f folder) any {
	ranked := slices.SortedFunc(maps.Values(s.trials), s.compareTrials)
	for _, t := range ranked {
		if t.open() {
			t.State = interrupted
			if f.inUse {
				t.State = running
			}
		}
	}
	v := searchView{
		journalHeader: s.header,
		Total:         len(ranked),
		States:        map[string]int{},
		Stops:         map[int]int{},
		Settings:      settingNames(ranked),
		Drawn:         s.trialsToDraw(ranked),
		Rows:          []trial{},
		State:         s.state(f.inUse),
		Planned:       max(s.planned, len(ranked)),
		Front:         len(s.analyse().front),
		Importance:    s.analyse().importance,
		Opened:        s.opened(q.trial, f.dir),
	}
	for _, t := range ranked {
		v.States[t.State]++
		if t.State == stopped {
			v.Stops[t.Step]++
		}
	}
	if best := bestOf(ranked); best != nil {
		v.Best = new(s.brief(best))
	}

	rows := s.filterAndSort(ranked, q)
	v.Pages = max((len(rows)+pageSize-1)/pageSize, 1)
	v.Page = min(max(q.page, 0), v.Pages-1)
	start := v.Page * pageSize
	end := min(start+pageSize, len(rows))
	for _, t := range rows[start:end] {
		v.Rows = append(v.Rows, s.brief(t))
	}
	return v
}

// bestOf returns the first of the ranked trials, or nil if it has failed or has no score.
func bestOf(ranked []*trial) *trial {
	if len(ranked) == 0 || !ranked[0].Score.finite || ranked[0].State == failed {
		return nil
	}
	return ranked[0]
}

// brief returns a copy of a trial, whose only Numbers are the search's other metrics.
func (s *search) brief(t *trial) trial {
	copied := *t
	copied.Front = s.analyse().front[t.Number]
	copied.Numbers = map[string]number{}
	for _, m := range s.header.Others {
		copied.Numbers[m.Name] = t.Numbers[m.Name]
	}
	return copied
}

// opened returns a trial in full, or nil if there is none of that number. dir is the search's folder.
func (s *search) opened(number int, dir string) *openedTrial {
	t := s.trials[number]
	if t == nil {
		return nil
	}
	o := &openedTrial{trial: s.brief(t), Retried: t.retried, Log: readLog(dir, number)}
	o.Numbers = t.Numbers // which is replaced, and never modified
	o.Points = t.curve.points()
	for _, arg := range t.command {
		o.Command = append(o.Command, strings.ReplaceAll(arg, "{trial_dir}", filepath.Join(dir, trialName(number))))
	}
	return o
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
func (s *search) trialsToDraw(ranked []*trial) []trial {
	drawn := []trial{}
	front := s.analyse().front
	frontStride := len(front)/drawnFront + 1
	openSoFar, frontSoFar := 0, 0
	for rank, t := range ranked {
		draw := rank < drawnBest || inSample(t.Number, len(ranked))
		switch {
		case t.open():
			openSoFar++
			draw = draw || openSoFar <= drawnRunning
		case front[t.Number]:
			draw = draw || frontSoFar%frontStride == 0
			frontSoFar++
		}
		if draw {
			copied := s.brief(t)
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
func (s *search) filterAndSort(ranked []*trial, q query) []*trial {
	rows := slices.DeleteFunc(ranked, func(t *trial) bool {
		if q.state == "front" {
			return !s.analyse().front[t.Number]
		}
		return q.state != "" && t.State != q.state
	})
	other := slices.IndexFunc(s.header.Others, func(m tune.Metric) bool { return q.sort == "metric."+m.Name })
	setting, bySetting := strings.CutPrefix(q.sort, "config.")
	slices.SortStableFunc(rows, func(a, b *trial) int {
		switch {
		case other >= 0:
			m := s.header.Others[other]
			return compareScores(a.Numbers[m.Name], b.Numbers[m.Name], m.Minimize)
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

// compareSettings puts numbers first and absent settings last, and orders the rest as text.
func compareSettings(a, b any) int {
	x, aIsNumber := a.(float64)
	y, bIsNumber := b.(float64)
	switch {
	case a == nil || b == nil:
		return trueFirst(a != nil, b != nil)
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y)
	case aIsNumber || bIsNumber:
		return trueFirst(aIsNumber, bIsNumber)
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}
