package memory

import (
	"math"
	"runtime/debug"
	"sync"
)

// budget is what the collector's limit is worked out from.
var budget struct {
	sync.Mutex
	limit  int // the container's, or 0 if the collector is left alone
	mapped int // the bytes of the blocks that lie outside the heap
}

// FollowContainer makes the collector work harder as the process nears the memory limit of its control group, rather
// than let garbage get it killed. It does nothing if there is no such limit, or the collector has one already.
// It is for a main function, since it affects the whole process.
func FollowContainer() {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	budget.Lock()
	budget.limit = containerLimit()
	budget.Unlock()
	noteMapped(0)
}

// noteMapped counts bytes that have been mapped, or given back if negative. The collector cannot see those.
func noteMapped(bytes int) {
	budget.Lock()
	defer budget.Unlock()
	budget.mapped += bytes
	if budget.limit > 0 {
		debug.SetMemoryLimit(int64(heapLimit(budget.limit, budget.mapped)))
	}
}

// heapLimit leaves a tenth for the program's code and the kernel's buffers. It gives the heap at least a quarter, since
// not every mapped page is in use, and a collector with no room would never rest.
func heapLimit(limit, mapped int) int { return max(limit-limit/10-mapped, limit/4) }
