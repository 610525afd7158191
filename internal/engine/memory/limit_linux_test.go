package memory

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestTheCollectorsLimitAllowsForMappedBlocks(t *testing.T) {
	const limit = 1000 << 20
	budget.limit = limit
	defer func() {
		budget.limit = 0
		debug.SetMemoryLimit(math.MaxInt64)
	}()
	block, err := Map("a block", Large)
	if err != nil {
		t.Fatal(err)
	}
	during := debug.SetMemoryLimit(-1)
	block.Free()
	block.Free()
	if after := debug.SetMemoryLimit(-1); after-during != 4*Large || after > limit {
		t.Errorf("the limit was %d with the block, and %d without", during, after)
	}
	if got := heapLimit(limit, 2*limit); got != limit/4 {
		t.Errorf("beside a huge block, the heap gets %d", got)
	}
}
