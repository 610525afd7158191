package tune

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
)

// replay restores the trials that ended, and their scores at each rung. If none succeeded it restores nothing,
// so that the same search can be tried again once the cause is mended.
func (s *search) replay(past []event) error {
	lastStart, done, succeeded := map[int]int{}, map[int]State{}, false
	for i, e := range past {
		switch e.Event {
		case started:
			if done[e.Trial] != "" { // the search was tried again, so its failures until then do not count
				maps.DeleteFunc(done, func(_ int, state State) bool { return state == Failed })
			}
			lastStart[e.Trial], done[e.Trial] = i, ""
		case ended:
			done[e.Trial], succeeded = e.State, succeeded || e.State != Failed
		}
	}
	for i, e := range past {
		if !succeeded || done[e.Trial] == "" || i < lastStart[e.Trial] {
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
