package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/dist/store/redis"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// With the arguments "rank PART", this binary is the one program that every launcher starts.
var self = Must(os.Executable())

var parts = map[string]func(context.Context, *dist.Group) error{
	"check": func(context.Context, *dist.Group) error { return nil },
	"fail-once": func(_ context.Context, g *dist.Group) error {
		if g.Rank() == 1 && os.Getenv("TORCHELASTIC_RESTART_COUNT") == "0" {
			os.Exit(3)
		}
		return nil
	},
	"loop": func(ctx context.Context, g *dist.Group) error {
		g.Printf("looping\n")
		x := make([]float32, 1<<18)
		for range 100_000 {
			if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
				return err
			}
		}
		return errors.New("nothing stopped the loop")
	},
	"contained": contained,
	"traffic":   traffic,
}

func rankMain(ctx context.Context, part string) error {
	var config dist.Config
	if address := os.Getenv("REDIS"); address != "" {
		s, err := redis.Dial(ctx, address)
		if err != nil {
			return err
		}
		defer func() { _ = s.Close() }()
		config.Store = s
	}
	g, err := dist.Join(ctx, config)
	if err != nil {
		return err
	}
	defer g.Close()
	if err := exercise(ctx, g); err != nil {
		return err
	}
	if err := parts[part](ctx, g); err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	fmt.Printf("passed: %d of %d\n", g.Rank(), g.Size())
	return nil
}

// exercise checks a short and a long all-reduce, an all-gather and a message around the ring.
func exercise(ctx context.Context, g *dist.Group) error {
	n, me := int32(g.Size()), int32(g.Rank())
	short, long, all, before := []int32{me}, slices.Repeat([]int32{me}, 100_000), make([]int32, n), []int32{-1}
	sent := dist.Isend(ctx, g, []int32{me}, int((me+1)%n), 0)
	err := errors.Join(Err(dist.Recv(ctx, g, before, dist.AnyRank, 0)), sent.Wait(ctx), dist.AllReduce(ctx, g, short, dist.Max),
		dist.AllReduce(ctx, g, long, dist.Sum), dist.AllGather(ctx, g, dist.Split(all, g.Size()), []int32{me}))
	sum := n * (n - 1) / 2
	if err == nil && (before[0] != (me+n-1)%n || short[0] != n-1 || slices.Min(long) != sum || slices.Max(long) != sum ||
		!slices.IsSorted(all) || len(slices.Compact(all)) != g.Size()) {
		return fmt.Errorf("rank %d has %v, %v, %v and %v", me, before, short, long[0], all)
	}
	return err
}

func procNumber(file, pattern string) int {
	return Must(strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(string(Must(os.ReadFile(file))))[1]))
}

// contained checks that a job on one host shares memory, listens only on loopback, and needs no more memory for more data.
func contained(ctx context.Context, g *dist.Group) error {
	if !strings.Contains(string(Must(os.ReadFile("/proc/self/maps"))), "memfd:gaggle") {
		return errors.New("no memory is shared")
	}
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(file)
		for line := range strings.Lines(string(table)) {
			if f := strings.Fields(line); f[3] == "0A" && !strings.HasPrefix(f[1], "0100007F:") {
				return fmt.Errorf("something listens at %s", f[1])
			}
		}
	}
	x := dist.Split(slices.Repeat([]float32{1}, 32<<20), g.Size())
	before := procNumber("/proc/self/status", `VmRSS:\s+(\d+)`)
	err := errors.Join(dist.AllReduce(ctx, g, x[0], dist.Sum), dist.Reduce(ctx, g, x[0], dist.Sum, 1),
		dist.ReduceScatter(ctx, g, x[g.Rank()], x, dist.Sum), dist.AllGather(ctx, g, x, x[g.Rank()]))
	if grown := procNumber("/proc/self/status", `VmRSS:\s+(\d+)`) - before; err == nil && grown > 8<<10 {
		return fmt.Errorf("128 MiB of data took %d KiB more memory", grown)
	}
	return err
}

// traffic checks, on two hosts of two ranks each, that each array crosses the wire once.
func traffic(ctx context.Context, g *dist.Group) error {
	const size = 8 << 20
	x := make([]byte, size)
	pieces := dist.Split(x, g.Size())
	crossed := func() int {
		OK(g.Barrier(ctx))
		defer func() { OK(g.Barrier(ctx)) }()
		return procNumber("/proc/net/dev", `wire:\s*(\d+)`) + procNumber("/proc/net/dev", `wire:\s*(?:\d+\s+){8}(\d+)`)
	}
	for _, c := range []struct {
		name  string
		times float64 // the array, in both directions together
		run   func() error
	}{
		{"AllReduce", 2, func() error { return dist.AllReduce(ctx, g, x, dist.Sum) }},
		{"Broadcast", 1, func() error { return dist.Broadcast(ctx, g, x, 3) }},
		{"Reduce", 1, func() error { return dist.Reduce(ctx, g, x, dist.Sum, 1) }},
		{"AllGather", 1, func() error { return dist.AllGather(ctx, g, pieces, pieces[g.Rank()]) }},
		{"ReduceScatter", 1, func() error { return dist.ReduceScatter(ctx, g, pieces[g.Rank()], pieces, dist.Sum) }},
	} {
		before := crossed()
		if err := c.run(); err != nil {
			return err
		}
		if got := float64(crossed()-before) / size; got < c.times || got > 1.15*c.times {
			return fmt.Errorf("%s sent the array %.2f times, want %v", c.name, got, c.times)
		}
	}
	return nil
}

// wantRanks checks that each rank of a job said that it passed.
func wantRanks(t *testing.T, size int, outputs ...[]byte) {
	t.Helper()
	all := string(slices.Concat(outputs...))
	for rank := range size {
		if strings.Count(all, fmt.Sprintf("passed: %d of %d\n", rank, size)) != 1 || strings.Count(all, "passed") != size {
			t.Fatalf("want each of %d ranks to pass once, got:\n%s", size, all)
		}
	}
}
