package cpu

// addElementwise is addPixels for a step that may be chained to the one before.
func (c *compiler) addElementwise(l layout, cost int, visit func(lo, hi int)) {
	c.addPixels(l, cost, visit)
	c.steps[len(c.steps)-1].each = l
}

// chain joins a node's only step to the last stage's, if both are element-wise in one layout. They then take turns on
// a few pixels, so that memory is passed over once. The node's own buffers are those from firstBuffer on.
func (c *compiler) chain(firstBuffer int) bool {
	second := c.steps[0]
	if c.training() || len(c.steps) > 1 || len(c.stages) == 0 || second.each == (layout{}) {
		return false
	}
	last := c.stages[len(c.stages)-1].steps
	first := *last[len(last)-1]
	if first.each != second.each {
		return false
	}

	for _, b := range c.buffers[firstBuffer:] { // they must not take the place of what the last stage reads
		b.first--
	}
	pixels := ceilDiv(turn, first.each.pitch)
	joined := last[len(last)-1]
	joined.size = func(rows int) (int, int) {
		units, cost := first.size(rows)
		_, more := second.size(rows)
		return units, cost + more
	}
	joined.run = func(worker, lo, hi int) {
		for ; lo < hi; lo += pixels {
			first.run(worker, lo, min(lo+pixels, hi))
			second.run(worker, lo, min(lo+pixels, hi))
		}
	}
	return true
}
