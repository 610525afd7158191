package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) bench() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bench",
		Short:   "Measure speed on this machine",
		Example: "  gaggle bench train --model convnet --batch-size 64 --threads 1",
	}
	return group(cmd,
		a.benchModel("train", "Time a training step: forward, backward and SGD", compileTraining),
		a.benchModel("infer", "Time inference", compileInference),
		a.benchLoader(),
		a.benchAllReduce(),
	)
}

// median sorts the times, and returns the middle one. That is at least a nanosecond, so a caller may divide by it.
func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return max(times[len(times)/2], time.Nanosecond)
}
