package transport

import (
	"math/big"
	"time"
)

// A crowd is a rank's place on a host whose ranks outnumber its cores.
//
// Ranks that do little but wait for each other all look busy to the kernel, which is then slow to even them out:
// three stay on one core and one on another. So such a rank moves itself, though it stays free to be moved again.
type crowd struct {
	home   int // a core, or -1
	yields int // since the rank last slept
}

// settleAfter is how many yields without a sleep show that a rank is doing little but wait.
const settleAfter = 64

// newCrowd deals out a rank's cores in turn to the ranks that have the same ones.
func newCrowd(cards []Card, rank int) crowd {
	me, place := cards[rank], 0
	for _, c := range cards[:rank] {
		if c.Host == me.Host && string(c.Cores) == string(me.Cores) {
			place++
		}
	}
	var cores []int
	set := new(big.Int).SetBytes(me.Cores)
	for core := range set.BitLen() {
		if set.Bit(core) == 1 {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return crowd{home: -1}
	}
	return crowd{home: cores[place%len(cores)]}
}

func (c *crowd) yield() {
	if c.yields++; c.home >= 0 && c.yields%settleAfter == 0 {
		moveThread(c.home)
	}
	yieldThread()
}

// A sharing counts the yields in a row at which another spinning rank seems to have taken the core.
//
// The kernel can start two ranks on one core and leave them there for tens of milliseconds, sleeps or not, while
// another core is idle. Each call then costs two whole spins. They take turns, so only one of them moves away.
type sharing int

const leaveAfter = 4

// persists notes how long a yield took, and reports whether it is time to move.
// A quick one found the core free, and a long one met real work, which other cores may have too.
func (s *sharing) persists(took time.Duration) bool {
	if took < spinFor/2 || took > yieldUntil {
		*s = 0
		return false
	}
	*s++
	return *s%leaveAfter == 0
}
