package transport

import "math/big"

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
