package cpu

// The worth, in multiply-adds, of one element of a step: one that memory bounds, one with no vector kernel,
// and one that takes an exponential without a vector kernel.
const (
	moveCost  = 8
	plainCost = 128
	expCost   = 256
)

func (c *compiler) add(s step) { c.steps = append(c.steps, &s) }

// each appends a step with a fixed number of units.
func (c *compiler) each(units, cost int, visit func(worker, unit int)) {
	c.addUnits(func(int) int { return units }, cost, visit)
}

// addBlocks appends a step that visits each block of the batch.
func (c *compiler) addBlocks(l layout, cost int, visit func(worker, block int)) {
	c.addUnits(l.count, cost, visit)
}

func (c *compiler) addUnits(units func(rows int) int, cost int, visit func(worker, unit int)) {
	c.add(step{
		size: func(rows int) (int, int) { return units(rows), cost },
		run: func(worker, lo, hi int) {
			for unit := lo; unit < hi; unit++ {
				visit(worker, unit)
			}
		},
	})
}

// addPixels appends a step over the pixels of the whole batch. The cost is that of one element.
func (c *compiler) addPixels(l layout, cost int, visit func(lo, hi int)) {
	c.add(step{
		size: func(rows int) (int, int) { return l.points(rows), cost * l.pitch },
		run:  func(_, lo, hi int) { visit(lo, hi) },
	})
}

// apart returns the steps that add appends, instead of appending them, for a leading step to run.
func (c *compiler) apart(add func()) []*step {
	before := c.steps
	c.steps = nil
	add()
	steps := c.steps
	c.steps = before
	return steps
}
