package gate

// This file decides whether a class's loss of recall is more than chance explains.
//
// Only the rows that just one model gets right tell them apart. If the models are equally good, each of those falls
// to either like the toss of a coin, as in McNemar's test. Among many classes some will fall badly by luck, so a loss
// is held against the chance that any class would suffer one as bad. That chance is summed exactly, class by class,
// as in Westfall and Young's test. Bonferroni's bound would be too weak: it charges in full for each class, though
// most have too few such rows to fall so badly, or too many others to lose a third.
//
// TestEqualModelsPassAndACollapseDoesNot simulates nights of 3 and of 300 classes, and with -v prints its rates. It
// requires that a class of 30 rows which falls from 90% to 30% is caught on nine nights in ten.

import "math"

// falseAlarms bounds the share of nights on which an equally good model is said to have lost a class.
const falseAlarms = 0.045

// A pairing counts a class's rows by which of two models gets them right.
type pairing struct {
	rows   int // all
	kept   int // both
	lost   int // only the live one
	gained int // only the winner
}

// severity ranks losses. It is 0 unless over a third of the recall is lost.
//
// Any ranking keeps the bound on false alarms, and this one was chosen by simulation to miss few collapses. It is the
// net loss in standard deviations of chance, which is damped where few rows differ, and grows with the fall in recall.
func (p pairing) severity() float64 {
	const damping = 10
	net := p.lost - p.gained
	if 3*net <= p.kept+p.lost {
		return 0
	}
	deviations := float64(net) / math.Sqrt(float64(p.lost+p.gained+damping))
	fall := float64(net) / float64(p.rows)
	return deviations * math.Sqrt(fall)
}

// chanceOf returns the probability of a loss at least so severe, if the rows that differ fell by the toss of a coin.
func (p pairing) chanceOf(severity float64) float64 {
	n := p.lost + p.gained
	sum := 0.0
	binomial := math.Ldexp(1, -n) // 0 beyond 1,074 rows, where chance loses a third less than once in 10⁹ times
	for lost := n; (pairing{p.rows, p.kept, lost, n - lost}).severity() >= severity; lost-- {
		sum += binomial
		binomial *= float64(lost) / float64(n-lost+1)
	}
	return sum
}

// isLost reports whether one of all the classes lost over a third of its recall, and more than chance explains.
func (p pairing) isLost(all []pairing) bool {
	severity := p.severity()
	if severity == 0 {
		return false
	}
	chance := 0.0
	for _, class := range all {
		chance += class.chanceOf(severity)
		if chance > falseAlarms {
			return false
		}
	}
	return true
}
