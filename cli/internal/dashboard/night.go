package dashboard

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/searchdir"
	"github.com/gaggle-ml/gaggle/registry"
)

// A night is a search in a registry, with what came of it.
type night struct {
	Model  string    `json:"model"` // with its registry, if that is not the folder that is watched
	Began  time.Time `json:"began"`
	State  string    `json:"state"`
	Trials int       `json:"trials"`
	Metric string    `json:"metric"`
	Score  number    `json:"score"` // of its best trial

	From    int  `json:"from"`    // the version that it continued from, or 0
	Scratch bool `json:"scratch"` // whether it began with random weights

	Version int      `json:"version"`           // that its winner was stored as, or 0
	Fate    string   `json:"fate,omitempty"`    // "live", "rolled back", "replaced", "refused" or "stored"
	Reasons []string `json:"reasons,omitempty"` // why it was refused
}

// An outline is what a night needs of its journal.
type outline struct {
	header journalHeader
	state  string // unless it is running
	trials int
	best   trial
}

func readOutline(path string) outline {
	const patience = 5 * time.Second // for a journal that is thousands of times the usual size
	t := &tail{path: path, newSummary: newSearch, summary: newSearch()}
	_, _ = t.catchUp(time.Now().Add(patience)) // the search's own view reports any problem
	s := t.summary.(*search)
	o := outline{header: s.header, state: s.state(false), trials: len(s.trials)}
	if best := bestOf(slices.SortedFunc(maps.Values(s.trials), s.compareTrials)); best != nil {
		o.best = trial{Config: best.Config, Score: best.Score}
	}
	return o
}

// A history is what a registry has of one name. What cannot be read of it is left empty.
type history struct {
	registry   registry.Registry
	name       string
	live       int
	rolledBack []int
	numbers    []int       // of its versions, oldest first
	versions   []modelFile // likewise
}

func (s *shelf) history(r registry.Registry, name string) *history {
	h := &history{registry: r, name: name}
	h.live, _ = r.Live(name)
	holds, _ := r.Holds(name)
	h.rolledBack = holds.RolledBack
	h.numbers, _ = r.Versions(name)
	for _, number := range h.numbers {
		h.versions = append(h.versions, s.model(r.Path(name, number)))
	}
	return h
}

// find returns the first version that matches, or 0.
func (h *history) find(match func(modelFile) bool) int {
	if i := slices.IndexFunc(h.versions, match); i >= 0 {
		return h.numbers[i]
	}
	return 0
}

// withNights returns a copy of entries, in which each search of a registry has its Night.
func (s *shelf) withNights(entries []entry) []entry {
	entries = slices.Clone(entries)
	histories := map[[2]string]*history{}
	for i, e := range entries {
		registryDir, name, ok := searchdir.Split(filepath.Dir(e.path))
		if !ok || e.Kind != "search" {
			continue
		}
		key := [2]string{registryDir, name}
		if histories[key] == nil {
			histories[key] = s.history(registry.Registry{Dir: registryDir}, name)
		}
		entries[i].Night = histories[key].night(e, s.outlines.get(e.path, readOutline))
	}
	return entries
}

// night describes one of the name's searches.
func (h *history) night(e entry, o outline) *night {
	dir := filepath.Dir(e.path)
	noted, err := searchdir.Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		noted = h.infer(o)
	}
	n := &night{
		Model:   path.Join(path.Dir(path.Dir(e.Name)), h.name),
		Began:   cmp.Or(noted.Began, e.Modified),
		State:   o.state,
		Trials:  o.trials,
		Metric:  o.header.Metric,
		Score:   o.best.Score,
		From:    noted.From,
		Scratch: strings.Contains(o.header.Key, ", from scratch "),
		Version: noted.Version,
	}
	if !noted.Done && atomicfile.InUse(dir) {
		n.State = running
	}
	if n.Version > 0 {
		n.Fate, n.Reasons = h.fate(noted)
	}
	return n
}

// startingWeights captures, in a night's key, the start of the checksum of the weights that it began with.
var startingWeights = regexp.MustCompile(`, from weights ([0-9a-f]{16}) `)

// infer stands in for the note that an earlier Gaggle did not write. It finds the versions by what they hold.
func (h *history) infer(o outline) (n searchdir.Night) {
	if match := startingWeights.FindStringSubmatch(o.header.Key); match != nil {
		n.From = h.find(func(m modelFile) bool { return strings.HasPrefix(m.SHA256, match[1]) })
	}
	n.Version = h.find(func(m modelFile) bool {
		for name, value := range o.best.Config {
			if !reflect.DeepEqual(m.Config[name], value) {
				return false
			}
		}
		return o.state == finished && o.best.Score.finite && m.Metrics[o.header.Metric] == o.best.Score.value
	})
	if i := slices.Index(h.numbers, n.Version); i >= 0 {
		n.Began = h.versions[i].Published // near enough, and unlike a file's time it survives a copy
	}
	return n
}

// fate says what became of a night's version and, if it was refused, why.
func (h *history) fate(n searchdir.Night) (string, []string) {
	switch {
	case n.Version == h.live:
		return "live", nil
	case slices.Contains(h.rolledBack, n.Version):
		return "rolled back", nil
	case n.Promoted:
		return "replaced", nil
	case n.Format == 0: // it was inferred
		return "stored", nil
	}
	verdict, _ := h.registry.Verdict(h.name, n.Version) // it may have been pruned
	return "refused", verdict.Reasons
}
