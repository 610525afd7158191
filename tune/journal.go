package tune

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	journalFormat = 1
	journalFile   = "journal.jsonl"

	// syncInterval is the least time between the syncs that follow the ends of trials.
	syncInterval = 100 * time.Millisecond
)

// A header is a journal's first line: what must stay the same for the search to resume.
type header struct {
	Format    int    `json:"format"`
	Seed      uint64 `json:"seed"`
	Minimize  bool   `json:"minimize"`
	Scheduler string `json:"scheduler"`
	Steps     int    `json:"steps"`
	Key       string `json:"key"`

	Metric     string   `json:"metric,omitempty"`
	Others     []Metric `json:"others,omitempty"`
	Patterns   []string `json:"patterns,omitempty"`
	Searcher   Searcher `json:"searcher,omitempty"`
	Repeatable bool     `json:"repeatable,omitempty"`
	Listed     bool     `json:"listed,omitempty"` // whether its grid has conditions, and skips the cells that repeat
	ID         string   `json:"id,omitempty"`     // random, to name its jobs on a cluster
}

// checkSame returns an error that names the first setting in which a stored header and the current one differ.
func checkSame(stored, current header) error {
	settings := []struct {
		name            string
		stored, current any
	}{
		{"key", stored.Key, current.Key},
		{"seed", stored.Seed, current.Seed},
		{"minimize", stored.Minimize, current.Minimize},
		{"scheduler", stored.Scheduler, current.Scheduler},
		{"steps", stored.Steps, current.Steps},
		{"metric", stored.Metric, current.Metric},
		{"other metrics", formatMetrics(stored.Others), formatMetrics(current.Others)},
		{"patterns", fmt.Sprintf("%#q", stored.Patterns), fmt.Sprintf("%#q", current.Patterns)},
		{"searcher", stored.Searcher, current.Searcher},
		{"repeatable", stored.Repeatable, current.Repeatable},
	}
	for _, s := range settings {
		if s.stored != s.current {
			return fmt.Errorf("it holds a search with %s %v, and this one has %v: use another folder",
				s.name, s.stored, s.current)
		}
	}
	return nil
}

// formatMetrics returns metrics as in "[ms (min), recall (max)]".
func formatMetrics(metrics []Metric) string {
	var texts []string
	for _, m := range metrics {
		mode := "max"
		if m.Minimize {
			mode = "min"
		}
		texts = append(texts, fmt.Sprintf("%s (%s)", m.Name, mode))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// The kinds of event, as they are stored.
const (
	eventStart  = "start" // it also discards an earlier, unfinished run of the trial
	eventReport = "report"
	eventRetry  = "retry"
	eventEnd    = "end"
)

// An event is a line of the journal after the header.
type event struct {
	Event  string             `json:"event"`
	Trial  int                `json:"trial"`
	Config json.RawMessage    `json:"config,omitempty"`
	Picks  map[string]float64 `json:"picks,omitempty"` // under TPE, the Draw's picks behind Config
	Step   int                `json:"step,omitempty"`
	Score  *number            `json:"score,omitempty"`
	State  State              `json:"state,omitempty"`
	Reason string             `json:"reason,omitempty"`

	Numbers map[string]number `json:"numbers,omitempty"` // a report's others, or at its end the trial's

	// A start has these for the dashboard.
	Of      int      `json:"of,omitempty"`      // the trials that this run of the search aims at
	Command []string `json:"command,omitempty"` // with {trial_dir} left in it, and no URL's secrets
}

// valid reports whether e is of a known kind, and has what that kind needs.
func (e event) valid() bool {
	if e.Trial < 1 || e.Trial > maxTrials {
		return false
	}
	switch e.Event {
	case eventStart, eventRetry:
		return true
	case eventReport:
		return e.Score != nil
	case eventEnd:
		return e.State == Finished || e.State == Stopped || e.State == Failed
	}
	return false
}

// succeeded reports whether e is the end of a trial that did not fail.
func (e event) succeeded() bool { return e.Event == eventEnd && e.State != Failed }

// A number is a score in the journal. It is written as a string if it is not finite, since JSON has no other way.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	x := float64(n)
	if !isFinite(x) {
		return json.Marshal(fmt.Sprint(x))
	}
	return json.Marshal(x)
}

func (n *number) UnmarshalJSON(text []byte) error {
	f, err := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64)
	*n = number(f)
	return err
}

// convertNumbers converts between the numbers of the journal and plain ones. An empty map becomes nil.
func convertNumbers[To, From ~float64](from map[string]From) map[string]To {
	if len(from) == 0 {
		return nil
	}
	to := make(map[string]To, len(from))
	for name, x := range from {
		to[name] = To(x)
	}
	return to
}

// A journal is the record of a search: an append-only file of JSON lines, a header and then events.
// A nil journal stores nothing. It is not safe for concurrent use.
type journal struct {
	file   *os.File
	unlock func()    // releases the search's folder
	id     string    // from the header
	listed bool      // likewise
	synced time.Time // when it last was
	err    error     // of a write, which may have torn a line, so that nothing may follow it
}

// openJournal locks dir, opens the journal in it for appending, and returns the events that are already there.
// If dir is "", the journal is nil.
func openJournal(dir string, h header) (*journal, []event, error) {
	if dir == "" {
		return nil, nil, nil
	}
	unlock, err := atomicfile.TryLock(dir)
	if err != nil {
		return nil, nil, err
	}
	path := filepath.Join(dir, journalFile)
	h, past, err := prepareJournal(path, h)
	if err != nil {
		unlock()
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return &journal{file: file, unlock: unlock, id: h.ID, listed: h.Listed, synced: time.Now()}, past, nil
}

// prepareJournal leaves at path a journal with the settings of h that ends in a whole line.
// It returns the journal's header and its events so far.
func prepareJournal(path string, h header) (stored header, past []event, err error) {
	text, err := os.ReadFile(path)
	switch {
	case err == nil:
		text = text[:bytes.LastIndexByte(text, '\n')+1] // a kill can tear the last line
		stored, past, err = parseJournal(text)
		if err != nil {
			return h, nil, fmt.Errorf("%s: %w", path, err)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return h, nil, err
	}
	// The ID survives a new beginning, so that jobs which an earlier run left can still be found.
	h.ID = stored.ID
	if h.ID == "" {
		h.ID = strings.ToLower(rand.Text()[:10])
	}

	// If no trial has succeeded, beginning again loses nothing, and lets a mistyped command be mended.
	if !slices.ContainsFunc(past, event.succeeded) {
		line, _ := json.Marshal(h) // a header always encodes
		return h, nil, atomicfile.WriteBytes(path, append(line, '\n'))
	}
	if err := checkSame(stored, h); err != nil {
		return h, nil, fmt.Errorf("%s: %w", path, err)
	}
	h.Listed = stored.Listed
	return h, past, os.Truncate(path, int64(len(text)))
}

// parseJournal decodes a journal's text. It checks each line, but not their order.
func parseJournal(text []byte) (h header, events []event, err error) {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	if err := jsonfile.Decode(first, journalFormat, &h); err != nil {
		return h, nil, err
	}
	lineNumber := 1
	for line := range bytes.Lines(rest) {
		lineNumber++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var e event
		if err := json.Unmarshal(line, &e); err != nil || !e.valid() {
			return h, nil, fmt.Errorf("line %d is damaged", lineNumber)
		}
		events = append(events, e)
	}
	return h, events, nil
}

// append writes an event, without syncing. After one failure, every call fails.
func (j *journal) append(e event) error {
	if j == nil {
		return nil
	}
	if j.err == nil {
		j.err = json.NewEncoder(j.file).Encode(e)
	}
	return j.err
}

func (j *journal) sync() error {
	if j == nil {
		return nil
	}
	j.synced = time.Now()
	return j.file.Sync()
}

// syncIfDue syncs unless the journal was synced within the syncInterval, which keeps quick trials cheap.
// A kill loses nothing either way, and a power cut only the trials that ended since the last sync.
func (j *journal) syncIfDue() error {
	if j == nil || time.Since(j.synced) < syncInterval {
		return nil
	}
	return j.sync()
}

// close syncs the journal and unlocks its folder.
func (j *journal) close() {
	if j == nil {
		return
	}
	// If these fail, at worst a power cut makes the last trials run again.
	_ = j.file.Sync()
	_ = j.file.Close()
	j.unlock()
}
