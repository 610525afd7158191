package tune

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// replay restores from a journal's events the trials that ended, and their scores at each rung.
// Only a trial's last attempt counts, and only if it ended: any other trial will run again from its first step.
// So will those that failed, among the first retryUpTo.
func (s *search) replay(past []event, retryUpTo int) error {
	lastStart := map[int]int{} // by trial, an index in past
	ended := map[int]bool{}
	hasFailed := map[int]bool{} // even if it was started again since
	for i, e := range past {
		switch e.Event {
		case eventStart:
			lastStart[e.Trial] = i
			ended[e.Trial] = false
		case eventEnd:
			ended[e.Trial] = e.State != Failed || e.Trial > retryUpTo
			hasFailed[e.Trial] = e.State == Failed
		}
	}

	for i, e := range past {
		var err error
		switch {
		case i < lastStart[e.Trial]:
		case ended[e.Trial]:
			err = s.replayEvent(e)
		case hasFailed[e.Trial] && e.Event == eventStart:
			s.rerunPicks[e.Trial] = e.Picks
			_, err = s.drawAgain(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replayEvent applies an event of a trial's last attempt.
func (s *search) replayEvent(e event) error {
	if e.Event == eventStart {
		d, err := s.drawAgain(e)
		if err != nil {
			return err
		}
		s.add(e.Trial, d)
		return nil
	}

	t := s.trials[e.Trial]
	if t == nil || t.State != Running || e.Event == eventRetry {
		return fmt.Errorf("the journal in %s is damaged: trial %d has a %q event out of turn", s.dir, e.Trial, e.Event)
	}
	if e.Event == eventReport {
		s.addScore(t, float64(*e.Score), convertNumbers[float64](e.Numbers))
		return nil
	}
	t.Numbers = convertNumbers[float64](e.Numbers)
	return s.markEnded(t, e.State, e.Reason)
}

// drawAgain draws the settings with which a trial started.
// A space is a function and cannot be stored, so a change in it shows only in what it draws.
func (s *search) drawAgain(start event) (*Draw, error) {
	d := s.draw(start.Trial, start.Picks)
	if !sameJSON(start.Config, d.config) {
		return nil, fmt.Errorf("the search in %s has another space or start: its trial %d had the settings %s",
			s.dir, start.Trial, start.Config)
	}
	return d, nil
}

// sameJSON reports whether text is JSON for v, whatever the order of its keys and the spelling of its numbers.
func sameJSON(text []byte, v any) bool {
	encoded, err := json.Marshal(v)
	if err != nil {
		return false
	}
	var stored, current any
	if json.Unmarshal(text, &stored) != nil || json.Unmarshal(encoded, &current) != nil {
		return false
	}
	return reflect.DeepEqual(stored, current)
}
