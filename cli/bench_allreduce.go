package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/launch"
	"github.com/gaggle-ml/gaggle/dist"
)

var algorithms = []dist.Algorithm{dist.Auto, dist.Direct, dist.Ring, dist.Halving}

func (a *app) benchAllReduce() *cobra.Command {
	var ranks int
	var config dist.Config
	sizes := []int{4, 4 << 10, 256 << 10, 4 << 20, 64 << 20}
	cmd := &cobra.Command{
		Use:   "allreduce [-n N]",
		Short: "Time an all-reduce between processes",
		Long: `Time an in-place sum of float32s between processes. Each figure is rank 0's median call.

With -n it starts that many ranks on this machine. Without, it is one rank of whichever launcher started it.`,
		Example: "  gaggle bench allreduce -n 2\n  GAGGLE_TRANSPORT=tcp gaggle bench allreduce -n 2\n  srun -N 4 gaggle bench allreduce",
		Args:    arguments(),
	}
	asRank := a.action(func(ctx context.Context, _ []string) error { return a.timeAllReduce(ctx, config, sizes) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(sizes, func(n int) bool { return n < 0 || n%4 != 0 || int64(n) > 4<<30 }) {
			return usagef("--bytes is %v: expected multiples of 4, up to 4 GiB", sizes)
		}
		if ranks == 0 {
			return asRank(cmd, args)
		}
		a.started = true
		self, err := os.Executable()
		if err != nil {
			return err
		}
		command := []string{self, "bench", "allreduce", fmt.Sprint("--json=", a.json), "--algorithm", config.Algorithm.String()}
		for _, size := range sizes {
			command = append(command, fmt.Sprint("--bytes=", size))
		}
		return launch.Run(cmd.Context(), launch.Config{Ranks: ranks, Command: command, Stdout: a.stdout, Stderr: a.stderr})
	}
	ranksFlag(cmd, &ranks)
	cmd.Flags().IntSliceVar(&sizes, "bytes", sizes, "the sizes to time")
	addFlag(cmd, &config.Algorithm, "algorithm", "NAME", "auto (the default), direct, ring or halving", func(text string) (dist.Algorithm, error) {
		if i := slices.IndexFunc(algorithms, func(a dist.Algorithm) bool { return a.String() == text }); i >= 0 {
			return algorithms[i], nil
		}
		return 0, fmt.Errorf("expected one of %v", algorithms)
	})
	return cmd
}

func (a *app) timeAllReduce(ctx context.Context, config dist.Config, sizes []int) error {
	const warmUp = 3
	g, err := dist.Join(ctx, config)
	if err != nil {
		return err
	}
	defer g.Close()
	if g.Size() == 1 {
		a.display.Printf("There is only one rank, so nothing moves: try -n 2.")
	}
	for _, size := range sizes {
		x := make([]float32, size/4)
		times := make([]time.Duration, warmUp+min(max((160<<20)/max(size, 1), 8), 1000))
		start := time.Now()
		for i := range times {
			before := time.Since(start) // unlike Now, it reads one clock
			if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
				return err
			}
			times[i] = time.Since(start) - before
		}
		if err := checkAllReduce(ctx, g, x); err != nil {
			return err
		}
		if us := float64(median(times[warmUp:])) / 1e3; g.Rank() == 0 {
			if err := a.print(fields{"ranks": g.Size(), "bytes": size, "us": us}, "%d ranks, %9d bytes: %10.2f µs", g.Size(), size, us); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkAllReduce makes sure that what was timed, on zeros, also adds.
func checkAllReduce(ctx context.Context, g *dist.Group, x []float32) error {
	for i := range x {
		x[i] = float32(i % 7 * (g.Rank() + 1))
	}
	if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
		return err
	}
	for i, got := range x {
		if want := float32(i % 7 * g.Size() * (g.Size() + 1) / 2); got != want {
			return fmt.Errorf("element %d of the sum is %v, and should be %v", i, got, want)
		}
	}
	return nil
}
