package main

import (
	"fmt"
	"math"
)

// A verdict says how a row stands to its target.
type verdict int

const (
	noTarget verdict = iota // the row is only for information
	met
	missed
)

func (v verdict) String() string {
	return [...]string{noTarget: "no target", met: "met", missed: "MISSED"}[v]
}

// A row is one line of the report. It starts without a target, and one of its methods gives it one.
// A figure that a row lacks is NaN, which prints as nothing and misses any target.
type row struct {
	what              string // with the unit, and the peer's name in brackets
	ours, peer, ratio float64
	target            string
	verdict           verdict
}

// pairRow returns a row of two figures whose ratio would mean nothing, such as accuracies.
func pairRow(what string, ours, peer float64) row {
	return row{what: what, ours: ours, peer: peer, ratio: math.NaN()}
}

// soloRow returns a row for a figure that has no peer.
func soloRow(what string, ours float64) row {
	return pairRow(what, ours, math.NaN())
}

// rateRow returns a row of two rates. Its ratio is how many times faster Gaggle is.
func rateRow(what string, ours, peer float64) row {
	return row{what: what, ours: ours, peer: peer, ratio: ours / peer}
}

// timeRow returns a row of two durations. Its ratio is how many times faster Gaggle is.
func timeRow(what string, ours, peer float64) row {
	return row{what: what, ours: ours, peer: peer, ratio: peer / ours}
}

// costRow returns a row of two costs. Its ratio is Gaggle's over the peer's, so less is better.
func costRow(what string, ours, peer float64) row {
	return row{what: what, ours: ours, peer: peer, ratio: ours / peer}
}

// judged returns the row with a target, which it has met if ok.
func (r row) judged(target string, ok bool) row {
	r.target = target
	r.verdict = missed
	if ok {
		r.verdict = met
	}
	return r
}

func (r row) ratioAtLeast(target float64) row {
	return r.judged(fmt.Sprintf("≥ %v×", target), r.ratio >= target)
}

func (r row) ratioAtMost(target float64) row {
	return r.judged(fmt.Sprintf("≤ %v×", target), r.ratio <= target)
}

// atLeast bounds Gaggle's own figure.
func (r row) atLeast(target float64) row {
	return r.judged(fmt.Sprintf("≥ %v", target), r.ours >= target)
}

// below bounds Gaggle's own figure.
func (r row) below(target float64) row {
	return r.judged(fmt.Sprintf("< %v", target), r.ours < target)
}
