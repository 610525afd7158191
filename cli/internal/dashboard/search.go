package dashboard

import "cmp"

// maxTrialPoints bounds the points in a trial's curve.
const maxTrialPoints = 64

// The states of a trial that the dashboard treats specially. It shows any other as the journal has it.
const (
	running = "running"
	stopped = "stopped"
	failed  = "failed"
)

// A journalHeader is the first line of journal.jsonl.
type journalHeader struct {
	Metric    string `json:"metric"`
	Minimize  bool   `json:"minimize"`
	Scheduler string `json:"scheduler"`
}

// A journalEvent is any later line.
type journalEvent struct {
	Event  string // "start", "report" or "end"; any other is ignored
	Trial  int
	Config map[string]any // in a start
	Step   int            // in a report
	Score  number         // in a report
	State  string         // in an end
	Reason string         // in an end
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
	curve  curve
}

// A search is the summary of a journal.jsonl.
type search struct {
	header     journalHeader
	pastHeader bool
	trials     map[int]*trial // by number
}

func (s *search) add(line []byte) bool {
	if !s.pastHeader {
		s.pastHeader = true
		return decodeLine(line, &s.header)
	}
	var e journalEvent
	if !decodeLine(line, &e) {
		return false
	}

	t := s.trials[e.Trial]
	switch {
	case e.Event == "start" && e.Trial > 0: // a trial that is started again begins afresh
		s.trials[e.Trial] = &trial{Number: e.Trial, Config: e.Config, State: running}
	case e.Event == "report" && t != nil:
		t.Step = e.Step
		if e.Score.finite {
			t.curve.add(float64(e.Step), e.Score.value, maxTrialPoints)
		}
		if s.compareScores(e.Score, t.Score) < 0 {
			t.Score = e.Score
		}
	case e.Event == "end" && t != nil:
		t.State = cmp.Or(e.State, "ended")
		t.Reason = e.Reason
	}
	return true
}

// compareScores orders the better score first, and a missing one last.
func (s *search) compareScores(a, b number) int {
	switch {
	case !a.finite || !b.finite:
		return trueFirst(a.finite, b.finite)
	case s.header.Minimize:
		return cmp.Compare(a.value, b.value)
	}
	return cmp.Compare(b.value, a.value)
}

// compareTrials ranks as package tune does: a failed trial cannot win, and among equals the earliest does.
func (s *search) compareTrials(a, b *trial) int {
	if order := trueFirst(a.State != failed, b.State != failed); order != 0 {
		return order
	}
	if order := s.compareScores(a.Score, b.Score); order != 0 {
		return order
	}
	return cmp.Compare(a.Number, b.Number)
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
