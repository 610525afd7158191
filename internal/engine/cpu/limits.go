package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

// A small graph can ask for a vast plan. Each check here fails the compilation, and reports false, unless it holds.

// checkMemory checks that some bytes are within the plan's limit and the machine's.
func (c *compiler) checkMemory(what string, bytes int) bool {
	err := memory.CheckLimit(what, bytes, c.MaxBytes)
	if err == nil {
		err = memory.Check(what, bytes)
	}
	c.fail(err)
	return err == nil
}

// checkOffsets checks that an array is within reach of the kernels, which hold offsets in 32 bits.
// Its size is a float, since a product of sides can overflow an int.
func (c *compiler) checkOffsets(what string, size float64) bool {
	if size <= math.MaxInt32 {
		return true
	}
	c.fail(memory.TooLargef("%s needs %.0f elements with its padding: expected at most %d", what, size, math.MaxInt32))
	return false
}

// checkLayout is checkOffsets for a row of a value.
func (c *compiler) checkLayout(l layout) bool {
	return c.checkOffsets("a row", float64(l.images*l.height)*float64(l.width)*float64(l.pitch))
}

// checkEvaluation is checkMemory for all the values that evaluate holds on its way to a Shared node.
func (c *compiler) checkEvaluation(n *graph.Node) bool {
	bytes, seen := 0, map[*graph.Node]bool{}
	for queue := []*graph.Node{n}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if !seen[n] && len(n.In) > 0 {
			seen[n] = true
			bytes += n.Bytes()
			queue = append(queue, n.In...)
		}
	}
	return c.checkMemory("what is computed from the weights", bytes)
}
