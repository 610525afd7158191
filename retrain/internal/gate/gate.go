// Package gate holds the rules by which a night's winner is refused. It knows only counts of rows, by class.
package gate

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/classes"
)

// NewClassRows is how many rows a new class needs before a winner is refused for getting none of them right.
const NewClassRows = 3

// With fewer rows than these, in all or of a class, the gate warns that it has too few to judge by.
const (
	fewRows      = 50
	fewClassRows = 10
)

// mostNamed is how many classes are named for breaking one rule. The rest are counted.
const mostNamed = 20

// A Class counts the rows of one class on which the winner and the live model were scored.
type Class struct {
	Name         string
	New          bool // a model is live, and lacks it
	Rows         int
	Winner, Live int // the rows that each gets right
	Both         int
	Old          Old
}

// Add counts a row, given which models get it right.
func (c *Class) Add(winner, live bool) {
	c.Rows++
	if winner {
		c.Winner++
	}
	if live {
		c.Live++
	}
	if winner && live {
		c.Both++
	}
}

func (c *Class) pairing() pairing {
	return pairing{rows: c.Rows, kept: c.Both, lost: c.Live - c.Both, gained: c.Winner - c.Both}
}

// Reasons says in words what the classes hold against a winner. Each must have a row.
func Reasons(all []Class, minRecall float64) []string {
	pairings := make([]pairing, len(all))
	for i, c := range all {
		pairings[i] = c.pairing()
	}

	var unlearnt, lost, doubted, low []string
	for _, c := range all {
		if c.New && c.Rows >= NewClassRows && c.Winner == 0 {
			reason := fmt.Sprintf("it gets none of the %d rows of the new class %q right", c.Rows, c.Name)
			unlearnt = append(unlearnt, reason)
		}
		if c.pairing().isLost(pairings) {
			lost = append(lost, fmt.Sprintf("it loses the class %q: it gets %d of %d rows right, and the live version %d",
				c.Name, c.Winner, c.Rows, c.Live))
		} else if reason := c.contradiction(len(all)); reason != "" {
			doubted = append(doubted, reason)
		}
		if recall := float64(c.Winner) / float64(c.Rows); recall < minRecall {
			low = append(low, fmt.Sprintf("its recall of the class %q is %.4f (%d of %d rows), below the minimum of %v",
				c.Name, recall, c.Winner, c.Rows, minRecall))
		}
	}
	reasons := shorten(unlearnt, "it gets no row right of %d more new classes")
	reasons = append(reasons, shorten(lost, "it loses %d more classes")...)
	reasons = append(reasons, shorten(doubted, "the new files of %d more classes may be mislabelled")...)
	return append(reasons, shorten(low, "its recall of %d more classes is below the minimum")...)
}

// shorten replaces the last of many reasons by one that counts them.
func shorten(reasons []string, format string) []string {
	if len(reasons) <= mostNamed+1 {
		return reasons
	}
	return append(reasons[:mostNamed], fmt.Sprintf(format, len(reasons)-mostNamed))
}

// Warning says if there are too few rows to judge by, in all or of some classes. Otherwise it is empty.
func Warning(all []Class) string {
	rows := 0
	var few []string
	for _, c := range all {
		rows += c.Rows
		if c.Rows < fewClassRows {
			few = append(few, fmt.Sprintf("%s (%d)", c.Name, c.Rows))
		}
	}
	switch {
	case rows < fewRows:
		return fmt.Sprintf("warning: there are too few rows to judge a model by: %d, where %d would give a rough score.",
			rows, fewRows)
	case len(few) > 0:
		return fmt.Sprintf("warning: these classes have too few rows to judge by, under %d each, "+
			"so a loss may go unnoticed: %s.", fewClassRows, classes.List(few))
	}
	return ""
}
