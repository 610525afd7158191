package interop

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
)

func TestSamplersShuffleAsPythonDoes(t *testing.T) {
	type epoch struct {
		data.ShardedSampler
		Epoch int
	}
	var cases []epoch
	for i, seed := range []uint64{0, 1, 7, 1 << 40, 12345, 1<<32 - 1} {
		cases = append(cases, epoch{data.ShardedSampler{Edges: []int{0, 1, 1, 900, 1412, 3000}, Seed: seed, ShuffleFirst: i == 3}, i % 3 * 5})
	}
	var want [][]int
	python(t, "torch", "samplers.py", cases, &want)
	for i, c := range cases {
		if !slices.Equal(slices.Collect(c.ShardedSampler.Epoch(c.Epoch)), want[i]) {
			t.Errorf("%+v gives another order than Python", c)
		}
	}
}
