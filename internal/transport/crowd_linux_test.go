package transport

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestOnlyASpinningNeighbourMakesARankMove(t *testing.T) {
	const free, spinner, work = time.Microsecond, spinFor + time.Microsecond, 3 * time.Millisecond
	for name, c := range map[string]struct {
		yields []time.Duration
		moves  bool
	}{
		"a spinning neighbour": {[]time.Duration{spinner}, true},
		"a free core":          {[]time.Duration{free}, false},
		"real work":            {[]time.Duration{work}, false},
		"interrupts":           {[]time.Duration{spinner, spinner, free}, false},
	} {
		var s sharing
		if moves := slices.ContainsFunc(slices.Repeat(c.yields, 10), s.persists); moves != c.moves {
			t.Errorf("with %s, moving is %v", name, moves)
		}
	}
}

func TestLeavingACoreKeepsTheAffinity(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil || before.Count() < 2 {
		t.Skip("there is no other core", err)
	}
	const tries = 20
	moves := 0
	for range tries {
		core := currentCore()
		if leaveCore(); currentCore() != core {
			moves++
		}
	}
	if moves < tries/2 { // the kernel may move it back
		t.Errorf("it moved %d times of %d", moves, tries)
	}
	if err := unix.SchedGetaffinity(0, &after); err != nil || after != before {
		t.Errorf("its cores were %v, and are %v: %v", before, after, err)
	}
}
