package tune

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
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
	format      = 1
	journalFile = "journal.jsonl"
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
	Searcher   Searcher `json:"searcher,omitempty"`
	Repeatable bool     `json:"repeatable,omitempty"`
	ID         string   `json:"id,omitempty"` // random, to name its jobs on a cluster
}

// differs names the first setting that is not as in h.
func (h header) differs(now header) error {
	for _, s := range []struct {
		name     string
		was, now any
	}{
		{"key", h.Key, now.Key}, {"seed", h.Seed, now.Seed}, {"minimize", h.Minimize, now.Minimize},
		{"scheduler", h.Scheduler, now.Scheduler}, {"steps", h.Steps, now.Steps},
		{"metric", h.Metric, now.Metric}, {"searcher", h.Searcher, now.Searcher}, {"repeatable", h.Repeatable, now.Repeatable},
	} {
		if s.was != s.now {
			return fmt.Errorf("it holds a search with %s %v, and this one has %v: use another folder", s.name, s.was, s.now)
		}
	}
	return nil
}

// The kinds of event.
const (
	started  = "start" // it also discards an earlier, unfinished run of the trial
	reported = "report"
	retried  = "retry"
	ended    = "end"
)

// An event is any later line.
type event struct {
	Event  string             `json:"event"`
	Trial  int                `json:"trial"`
	Config json.RawMessage    `json:"config,omitempty"`
	Picks  map[string]float64 `json:"picks,omitempty"` // what a searcher that learns chose
	Step   int                `json:"step,omitempty"`
	Score  *number            `json:"score,omitempty"`
	State  State              `json:"state,omitempty"`
	Reason string             `json:"reason,omitempty"`
}

func (e event) valid() bool {
	return e.Trial >= 1 && e.Trial <= maxTrials && (e.Event == started || e.Event == retried || e.Event == reported && e.Score != nil ||
		e.Event == ended && slices.Contains([]State{Finished, Stopped, Failed}, e.State))
}

func (e event) succeeded() bool { return e.Event == ended && e.State != Failed }

// A number is written as a string if it is not finite, since JSON has no other way.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if f := float64(n); math.IsNaN(f) || math.IsInf(f, 0) {
		return json.Marshal(fmt.Sprint(f))
	}
	return json.Marshal(float64(n))
}

func (n *number) UnmarshalJSON(text []byte) error {
	f, err := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64)
	*n = number(f)
	return err
}

// A journal is an append-only file of JSON lines. A nil journal stores nothing.
type journal struct {
	file   *os.File
	unlock func()
	id     string
	synced time.Time
	err    error // a failed write may have torn a line, so nothing may follow it
}

// openJournal becomes the only user of dir, and returns the events that are already there.
// A journal in which no trial has succeeded begins again.
func openJournal(dir string, h header) (_ *journal, past []event, err error) {
	if dir == "" {
		return nil, nil, nil
	}
	unlock, err := atomicfile.TryLock(dir)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			unlock()
		}
	}()
	path := filepath.Join(dir, journalFile)
	var was header
	text, err := os.ReadFile(path)
	if err == nil {
		text = text[:bytes.LastIndexByte(text, '\n')+1] // a kill can tear the last line
		if was, past, err = parseJournal(text); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	h.ID = cmp.Or(was.ID, strings.ToLower(rand.Text()[:10]))
	if !slices.ContainsFunc(past, event.succeeded) { // nothing is lost, and a mistyped command can be mended
		first, _ := json.Marshal(h) // a header always encodes
		past, err = nil, atomicfile.WriteBytes(path, append(first, '\n'))
	} else if err = was.differs(h); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	} else {
		err = os.Truncate(path, int64(len(text)))
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, nil, err
	}
	return &journal{file: file, unlock: unlock, id: h.ID, synced: time.Now()}, past, nil
}

func parseJournal(text []byte) (h header, events []event, err error) {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	if err := jsonfile.Decode(first, format, &h); err != nil {
		return h, nil, err
	}
	number := 1
	for line := range bytes.Lines(rest) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var e event
		if err := json.Unmarshal(line, &e); err != nil || !e.valid() {
			return h, nil, fmt.Errorf("line %d is damaged", number)
		}
		events = append(events, e)
	}
	return h, events, nil
}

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

// syncSoon syncs unless it did a moment ago. A kill loses nothing either way, and a power cut only that moment.
func (j *journal) syncSoon() error {
	if j == nil || time.Since(j.synced) < 100*time.Millisecond {
		return nil
	}
	return j.sync()
}

func (j *journal) close() {
	if j != nil {
		_, _ = j.file.Sync(), j.file.Close() // at worst, a power cut repeats the last trials
		j.unlock()
	}
}
