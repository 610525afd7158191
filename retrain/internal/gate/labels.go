package gate

// This file notices new files whose labels contradict the old ones. Such files validate too, so if two classes are
// swapped in them, neither model has the better recall of either class, and the other rules see nothing.

import (
	"fmt"
	"math"
)

// Old counts those rows of a class that the live model had already been judged on.
type Old struct{ Rows, Winner, Live int }

// AddOld counts again, as old, a row that Add has counted.
func (c *Class) AddOld(winner, live bool) {
	c.Old.Rows++
	if winner {
		c.Old.Winner++
	}
	if live {
		c.Old.Live++
	}
}

// falseContradictions bounds, for each of the two checks, the share of nights on which chance alone fails it.
const falseContradictions = 0.002

// contradiction says how a class's new rows disagree with its old ones, or returns "". There are so many classes.
func (c *Class) contradiction(classes int) string {
	level := falseContradictions / float64(classes)
	old, newRows := c.Old, c.Rows-c.Old.Rows
	best := max(c.Winner-old.Winner, c.Live-old.Live)
	switch {
	case collapses(old.Live, old.Rows, best, newRows, level):
		return fmt.Sprintf("the new files of the class %q may be mislabelled: "+
			"neither model gets more than %d of %d right, though the live version gets %d of the %d older ones",
			c.Name, best, newRows, old.Live, old.Rows)
	case newRows > 0 && collapses(old.Live, old.Rows, old.Winner, old.Rows, level):
		return fmt.Sprintf("it forgets the older files of the class %q, so the new ones may be mislabelled: "+
			"it gets %d of %d right, and the live version %d", c.Name, old.Winner, old.Rows, old.Live)
	}
	return ""
}

// collapses reports whether a second recall is under a third of a first, and Fisher's exact test puts the chance of
// so low a one below some level.
func collapses(right, rows, rightAfter, rowsAfter int, level float64) bool {
	if 3*rightAfter*rows >= right*rowsAfter {
		return false
	}
	all, chance := right+rightAfter, 0.0
	for after := max(0, all-rows); after <= rightAfter; after++ {
		chance += math.Exp(logChoose(rowsAfter, after) + logChoose(rows, all-after) - logChoose(rows+rowsAfter, all))
	}
	return chance < level
}

func logChoose(n, k int) float64 { return logFactorial(n) - logFactorial(k) - logFactorial(n-k) }

func logFactorial(n int) float64 {
	value, _ := math.Lgamma(float64(n + 1))
	return value
}
