package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/launch"
	"github.com/gaggle-ml/gaggle/dist"
)

// benchAllReduceCommand holds the flags of gaggle bench allreduce.
type benchAllReduceCommand struct {
	*app
	ranks  int   // how many to start; 0 means that this process is itself a rank
	sizes  []int // in bytes
	config dist.Config
}

func (a *app) benchAllReduce() *cobra.Command {
	c := &benchAllReduceCommand{app: a}
	cmd := &cobra.Command{
		Use:   "allreduce [-n N]",
		Short: "Time an all-reduce between processes",
		Long: `Time an in-place sum of float32s between processes. Each figure is rank 0's median call.

With -n it starts that many ranks on this machine. Without, it is one rank of whichever launcher started it.`,
		Example: `  gaggle bench allreduce -n 2
  GAGGLE_TRANSPORT=tcp gaggle bench allreduce -n 2
  srun -N 4 gaggle bench allreduce`,
		Args: arguments(),
		RunE: c.run,
	}
	ranksFlag(cmd, &c.ranks)
	cmd.Flags().IntSliceVar(&c.sizes, "bytes", []int{4, 4 << 10, 256 << 10, 4 << 20, 64 << 20}, "the sizes to time")
	addFlag(cmd, &c.config.Algorithm, "algorithm", "NAME", "auto (the default), direct, ring or halving", parseAlgorithm)
	return cmd
}

func parseAlgorithm(text string) (dist.Algorithm, error) {
	algorithms := []dist.Algorithm{dist.Auto, dist.Direct, dist.Ring, dist.Halving}
	for _, algorithm := range algorithms {
		if algorithm.String() == text {
			return algorithm, nil
		}
	}
	return 0, fmt.Errorf("expected one of %v", algorithms)
}

// run is one rank or, with -n, starts the ranks as this same command without it.
func (c *benchAllReduceCommand) run(cmd *cobra.Command, args []string) error {
	for _, size := range c.sizes {
		if size < 0 || size%4 != 0 || int64(size) > 4<<30 {
			return usagef("--bytes is %v: expected multiples of 4, up to 4 GiB", c.sizes)
		}
	}
	if c.ranks == 0 {
		return c.action(c.runRank)(cmd, args)
	}

	c.started = true
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{
		self, "bench", "allreduce",
		fmt.Sprint("--json=", c.json),
		"--algorithm", c.config.Algorithm.String(),
	}
	for _, size := range c.sizes {
		command = append(command, fmt.Sprint("--bytes=", size))
	}
	return c.launchRanks(cmd, launch.Config{Ranks: c.ranks, Command: command})
}

// runRank times each size with the other ranks. Rank 0 prints the results.
func (c *benchAllReduceCommand) runRank(ctx context.Context, _ []string) error {
	g, err := dist.Join(ctx, c.config)
	if err != nil {
		return err
	}
	defer g.Close()
	if g.Size() == 1 {
		c.display.Printf("There is only one rank, so nothing moves: try -n 2.")
	}

	for _, size := range c.sizes {
		x := make([]float32, size/4)
		took, err := timeAllReduce(ctx, g, x)
		if err != nil {
			return err
		}
		if err := checkAllReduce(ctx, g, x); err != nil {
			return err
		}
		if g.Rank() != 0 {
			continue
		}
		us := float64(took) / float64(time.Microsecond)
		line := fields{"ranks": g.Size(), "bytes": size, "us": us}
		if err := c.print(line, "%d ranks, %9d bytes: %10.2f µs", g.Size(), size, us); err != nil {
			return err
		}
	}
	return nil
}

// timeAllReduce returns the median time of a sum of x. The number of calls follows from the size alone,
// since every rank must make the same number.
func timeAllReduce(ctx context.Context, g *dist.Group, x []float32) (time.Duration, error) {
	const (
		warmUpCalls        = 3
		minCalls, maxCalls = 8, 1000
		totalBytes         = 160 << 20 // to sum in all calls, within those limits
	)
	calls := totalBytes / max(4*len(x), 1)
	calls = min(max(calls, minCalls), maxCalls)

	times := make([]time.Duration, warmUpCalls+calls)
	start := time.Now()
	for i := range times {
		before := time.Since(start) // cheaper than time.Now, which reads the wall clock too
		if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
			return 0, err
		}
		times[i] = time.Since(start) - before
	}
	return median(times[warmUpCalls:]), nil
}

// checkAllReduce checks that a sum of x's size is right. The calls that are timed cannot show it, as they sum zeros.
func checkAllReduce(ctx context.Context, g *dist.Group, x []float32) error {
	for i := range x {
		x[i] = float32(i % 7 * (g.Rank() + 1))
	}
	if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
		return err
	}
	factor := g.Size() * (g.Size() + 1) / 2 // the sum of rank+1 over all ranks
	for i, got := range x {
		if want := float32(i % 7 * factor); got != want {
			return fmt.Errorf("element %d of the sum is %v, and should be %v", i, got, want)
		}
	}
	return nil
}
