package dashboard

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/tune"
)

// maxTrialPoints bounds the points in a trial's curve.
const maxTrialPoints = 64

// earlyFailures is how many failures make package tune give up a search in which nothing has succeeded.
const earlyFailures = 5

// The states of trials, searches and runs. A trial in any other is shown as the journal has it.
const (
	running     = "running"
	finished    = "finished"
	stopped     = "stopped"
	failed      = "failed"
	interrupted = "interrupted" // it has not ended, and no process is at work on it
	ended       = "ended"       // and no more is known
)

// noLimit is how a scheduler's description says that trials may take any number of steps.
const noLimit = ", max 1073741824"

// A journalHeader is the first line of journal.jsonl.
type journalHeader struct {
	Metric    string        `json:"metric"`
	Minimize  bool          `json:"minimize"`
	Scheduler string        `json:"scheduler"`
	Others    []tune.Metric `json:"others,omitempty"`
	Key       string        `json:"key,omitempty"`
}

// A journalEvent is any later line.
type journalEvent struct {
	Event   string // "start", "report", "retry" or "end"; any other is ignored
	Trial   int
	Config  map[string]any    // in a start
	Command []string          // in a start
	Of      int               // in a start
	Step    int               // in a report
	Score   number            // in a report
	State   string            // in an end
	Reason  string            // in a retry or an end
	Numbers map[string]number // in a report or an end
}

// A trial is what the journal says of one trial so far, as the API returns it.
type trial struct {
	Number int            `json:"number"`
	Config map[string]any `json:"config"`
	State  string         `json:"state"`
	Reason string         `json:"reason,omitempty"`
	Step   int            `json:"step"`             // of its last report
	Score  number         `json:"score"`            // its best finite report
	Points [][]float64    `json:"points,omitempty"` // of its curve; set only in the copy that is drawn

	BestStep int               `json:"best_step"`
	Numbers  map[string]number `json:"numbers,omitempty"` // its others, as of its best step
	Front    bool              `json:"front,omitempty"`   // set only in copies

	curve   curve
	command []string
	retried string // why its last attempt before this one failed
}

// open reports whether the journal has no end for the trial.
func (t *trial) open() bool { return t.State == running || t.State == interrupted }

// A search is the summary of a journal.jsonl.
type search struct {
	header     journalHeader
	pastHeader bool
	trials     map[int]*trial // by number
	planned    int            // the trials that its last run aimed at; an earlier Gaggle did not say
	analysis   *analysis      // nil if it is out of date
}

func newSearch() summary { return &search{trials: map[int]*trial{}} }

func (s *search) add(line []byte) bool {
	if !s.pastHeader {
		s.pastHeader = true
		ok := decodeLine(line, &s.header)
		s.header.Scheduler = strings.Replace(s.header.Scheduler, noLimit, "", 1)
		s.header.Key = remote.Redact(s.header.Key)
		return ok
	}
	var e journalEvent
	if !decodeLine(line, &e) {
		return false
	}

	t := s.trials[e.Trial]
	switch {
	case e.Event == "start" && e.Trial > 0: // a trial that is started again begins afresh
		s.trials[e.Trial] = &trial{Number: e.Trial, Config: e.Config, State: running, command: e.Command}
		s.planned = e.Of
		if t != nil {
			s.trials[e.Trial].retried = cmp.Or(t.Reason, t.retried)
			s.analysis = nil
		}
	case e.Event == "retry" && t != nil:
		t.retried = ansi.Strip(e.Reason)
	case e.Event == "report" && t != nil && t.open():
		t.Step = e.Step
		if e.Score.finite {
			t.curve.add(float64(e.Step), e.Score.value, maxTrialPoints)
		}
		if e.Score.finite && s.compareMetrics(&trial{Score: e.Score, Numbers: e.Numbers}, t) < 0 {
			t.Score, t.BestStep, t.Numbers = e.Score, e.Step, e.Numbers
		}
	case e.Event == "end" && t != nil:
		t.State = cmp.Or(e.State, ended)
		t.Reason = ansi.Strip(e.Reason)
		if e.Numbers != nil {
			t.Numbers = e.Numbers
		}
		s.analysis = nil
	}
	return true
}

// state returns that of the whole search.
func (s *search) state(inUse bool) string {
	open, failures := 0, 0
	for _, t := range s.trials {
		if t.open() {
			open++
		} else if t.State == failed {
			failures++
		}
	}
	switch {
	case inUse:
		return running
	case failures > 0 && failures+open == len(s.trials) && (open == 0 || failures >= earlyFailures):
		return failed
	case open > 0 || len(s.trials) < max(s.planned, 1):
		return interrupted
	}
	return finished
}

// compareScores orders the better score first, and a missing one last.
func compareScores(a, b number, minimize bool) int {
	switch {
	case !a.finite || !b.finite:
		return trueFirst(a.finite, b.finite)
	case minimize:
		return cmp.Compare(a.value, b.value)
	}
	return cmp.Compare(b.value, a.value)
}

// compareTrials ranks as package tune does: a failed trial cannot win, and among equals the earliest does.
func (s *search) compareTrials(a, b *trial) int {
	if order := trueFirst(a.State != failed, b.State != failed); order != 0 {
		return order
	}
	return cmp.Or(s.compareMetrics(a, b), cmp.Compare(a.Number, b.Number))
}

// compareMetrics orders trials by each metric in turn, the better first.
func (s *search) compareMetrics(a, b *trial) int {
	if order := compareScores(a.Score, b.Score, s.header.Minimize); order != 0 {
		return order
	}
	for _, m := range s.header.Others {
		if order := compareScores(a.Numbers[m.Name], b.Numbers[m.Name], m.Minimize); order != 0 {
			return order
		}
	}
	return 0
}

// trueFirst compares booleans, with true before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
