package tune

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
)

// replay restores the trials that ended, and their scores at each rung.
func (s *search) replay(past []event) error {
	lastStart, done := map[int]int{}, map[int]bool{}
	for i, e := range past {
		switch e.Event {
		case started:
			lastStart[e.Trial], done[e.Trial] = i, false
		case ended:
			done[e.Trial] = true
		}
	}
	for i, e := range past {
		if !done[e.Trial] || i < lastStart[e.Trial] {
			continue
		}
		switch t := s.trials[e.Trial]; {
		case e.Event == started:
			if t = s.add(e.Trial, s.draw(e.Trial, e.Picks)); !sameJSON(e.Config, t.Config) {
				return fmt.Errorf("the search in %s has another space: its trial %d had the settings %s", s.dir, e.Trial, e.Config)
			}
		case t == nil || t.State != Running || e.Event == retried:
			return fmt.Errorf("the journal in %s is damaged: trial %d has a %q event out of turn", s.dir, e.Trial, e.Event)
		case e.Event == reported:
			s.record(t, float64(*e.Score))
		default:
			if err := s.settle(t, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameJSON(text []byte, v any) bool {
	var a, b any
	encoded, err := json.Marshal(v)
	return cmp.Or(err, json.Unmarshal(text, &a), json.Unmarshal(encoded, &b)) == nil && reflect.DeepEqual(a, b)
}
