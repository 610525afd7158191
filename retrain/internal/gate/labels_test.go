package gate

import (
	"math/rand/v2"
	"testing"
)

func TestChanceSeldomLooksLikeWrongLabels(t *testing.T) {
	const nights, classes = 2000, 20
	r := rand.New(rand.NewPCG(1, 2))
	alarms := 0
	for range nights {
		for range classes {
			var c Class
			recall, old := r.Float64(), r.IntN(40)
			for row := range old + r.IntN(20) {
				winner, live := r.Float64() < recall, r.Float64() < recall
				c.Add(winner, live)
				if row < old {
					c.AddOld(winner, live)
				}
			}
			if c.contradiction(classes) != "" {
				alarms++
			}
		}
	}
	if alarms > 2*falseContradictions*nights {
		t.Errorf("%d alarms in %d nights", alarms, nights)
	}
}

func TestNewFilesThatTheWinnerLearnsBesideTheOldAreNoContradiction(t *testing.T) {
	c := Class{Rows: 100, Winner: 90, Live: 48, Old: Old{Rows: 50, Winner: 47, Live: 48}}
	if reason := c.contradiction(3); reason != "" {
		t.Error(reason)
	}
	c.Winner = 49
	if c.contradiction(3) == "" {
		t.Error("new files that neither model gets right pass")
	}
}
