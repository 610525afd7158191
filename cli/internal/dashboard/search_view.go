package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

const (
	pageSize   = 20
	maxSampled = 300 // trials that are drawn to stand for all
	maxLeaders = 10  // and the best ones, which always are
	maxRunning = 64  // as are those that are running
)

// A query chooses a page of a search's table.
type query struct {
	sort    string // "trial", "step", "state" or "config.NAME"; anything else is the rank
	reverse bool
	state   string // if not empty, the only state to list
	page    int
}

// A searchView has a bounded size, however many trials there are. Its counts are of them all.
type searchView struct {
	header
	Total    int            `json:"total"`
	States   map[string]int `json:"states"`
	Stops    map[int]int    `json:"stops"` // how many were stopped at each step
	Settings []string       `json:"settings"`
	Best     *trial         `json:"best"`
	Drawn    []trial        `json:"drawn"`
	Rows     []trial        `json:"rows"`
	Page     int            `json:"page"`
	Pages    int            `json:"pages"`
}

func (s *search) view(q query) any {
	ranked := slices.SortedFunc(maps.Values(s.trials), s.compareTrials)
	v := searchView{header: s.header, Total: len(ranked), States: map[string]int{}, Stops: map[int]int{}, Drawn: sample(ranked)}
	settings := map[string]bool{}
	for _, t := range ranked {
		if v.States[t.State]++; t.State == stopped {
			v.Stops[t.Step]++
		}
		for name := range t.Config {
			settings[name] = true
		}
	}
	v.Settings = slices.AppendSeq([]string{}, maps.Keys(settings))
	slices.Sort(v.Settings)
	if len(ranked) > 0 && ranked[0].Score.finite && ranked[0].State != failed {
		v.Best = new(*ranked[0])
	}

	rows := q.arrange(ranked)
	v.Pages = max((len(rows)+pageSize-1)/pageSize, 1)
	v.Page = min(max(q.page, 0), v.Pages-1)
	v.Rows = []trial{}
	for _, t := range rows[v.Page*pageSize : min((v.Page+1)*pageSize, len(rows))] {
		v.Rows = append(v.Rows, *t)
	}
	return v
}

// sample returns the trials to draw, with their curves. The choice depends on their numbers, so that it holds still
// as a search grows; and on a hash of them, so that it does not fall in step with a grid.
func sample(ranked []*trial) []trial {
	drawn, active := []trial{}, 0
	for rank, t := range ranked {
		if t.State == running {
			active++
		}
		lucky := mix.Key(0, uint64(t.Number))>>40*uint64(len(ranked)) < maxSampled<<24
		if lucky || rank < maxLeaders || t.State == running && active <= maxRunning {
			shown := *t
			shown.Points = t.curve.points()
			drawn = append(drawn, shown)
		}
	}
	return drawn
}

// arrange filters and sorts ranked trials, in place.
func (q query) arrange(rows []*trial) []*trial {
	rows = slices.DeleteFunc(rows, func(t *trial) bool { return q.state != "" && t.State != q.state })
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
	x, aNumber := a.(float64)
	y, bNumber := b.(float64)
	if aNumber || bNumber {
		return cmp.Or(trueFirst(aNumber, bNumber), cmp.Compare(x, y))
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}
