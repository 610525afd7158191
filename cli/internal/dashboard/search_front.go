package dashboard

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/tune"
)

// An analysis is what package tune makes of the trials that have ended.
type analysis struct {
	front      map[int]bool // by number; empty with one metric
	importance map[string]float64
}

// analyse returns the search's analysis, which is made again only once another trial has ended.
func (s *search) analyse() *analysis {
	if s.analysis != nil {
		return s.analysis
	}
	var ended []tune.Status
	for _, number := range slices.Sorted(maps.Keys(s.trials)) {
		if t := s.trials[number]; !t.open() && t.Score.finite {
			ended = append(ended, t.status())
		}
	}
	s.analysis = &analysis{front: map[int]bool{}, importance: tune.Importance(ended)}
	if len(s.header.Others) > 0 {
		for _, t := range tune.Front(ended, s.header.Minimize, s.header.Others) {
			s.analysis.front[t.Trial] = true
		}
	}
	return s.analysis
}

func (t *trial) status() tune.Status {
	numbers := map[string]float64{}
	for name, n := range t.Numbers {
		if n.finite {
			numbers[name] = n.value
		}
	}
	return tune.Status{
		Trial:    t.Number,
		Config:   t.Config,
		State:    tune.State(t.State),
		Score:    t.Score.value,
		BestStep: t.BestStep,
		Numbers:  numbers,
	}
}
