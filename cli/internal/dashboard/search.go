package dashboard

import "cmp"

// trialSpans bounds the points in a trial's curve.
const trialSpans = 64

// The states that the dashboard treats apart. It shows any other as the journal has it.
const (
	running = "running"
	stopped = "stopped"
	failed  = "failed"
)

type header struct {
	Metric    string `json:"metric"`
	Minimize  bool   `json:"minimize"`
	Scheduler string `json:"scheduler"`
}

type trial struct {
	Number int            `json:"number"`
	Config map[string]any `json:"config"`
	State  string         `json:"state"`
	Reason string         `json:"reason,omitempty"`
	Step   int            `json:"step"`  // of its last report
	Score  number         `json:"score"` // its best finite report
	Points [][]float64    `json:"points,omitempty"`
	curve  curve
}

// A search reads journal.jsonl.
type search struct {
	header
	begun  bool
	trials map[int]*trial
}

func (s *search) add(line []byte) bool {
	if !s.begun {
		s.begun = true
		return decode(line, &s.header)
	}
	var e struct {
		Event, State, Reason string
		Trial, Step          int
		Score                number
		Config               map[string]any
	}
	if !decode(line, &e) {
		return false
	}
	switch t := s.trials[e.Trial]; {
	case e.Event == "start" && e.Trial > 0:
		s.trials[e.Trial] = &trial{Number: e.Trial, Config: e.Config, State: running}
	case e.Event == "report" && t != nil:
		if t.Step = e.Step; e.Score.finite {
			t.curve.add(float64(e.Step), e.Score.value, trialSpans)
		}
		if s.compareScores(e.Score, t.Score) < 0 {
			t.Score = e.Score
		}
	case e.Event == "end" && t != nil:
		t.State, t.Reason = cmp.Or(e.State, "ended"), e.Reason
	}
	return true
}

// compareScores puts the better score first, and a missing one last.
func (s *search) compareScores(a, b number) int {
	switch {
	case !a.finite || !b.finite:
		return trueFirst(a.finite, b.finite)
	case s.Minimize:
		return cmp.Compare(a.value, b.value)
	}
	return cmp.Compare(b.value, a.value)
}

// compareTrials ranks as package tune does: a failed trial cannot win, and of equals the earliest does.
func (s *search) compareTrials(a, b *trial) int {
	return cmp.Or(trueFirst(a.State != failed, b.State != failed), s.compareScores(a.Score, b.Score), cmp.Compare(a.Number, b.Number))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
