// Collectives starts its own ranks, as processes, and runs a small job on them.
//
//	go run ./examples/collectives --example non_blocking
//	go run ./examples/collectives --example all_reduce --world_size 4
//
// Started by a launcher, it is one of that launcher's ranks instead.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/dist/store"
)

// examples are the jobs, by name. Each returns what its rank ends up with.
var examples = map[string]func(context.Context, *dist.Group) (float32, error){
	"non_blocking": nonBlocking,
	"all_reduce":   allReduce,
}

// nonBlocking sends a 1 from rank 0 to rank 1, or to itself if it is alone.
func nonBlocking(ctx context.Context, g *dist.Group) (float32, error) {
	const tag = 0
	receiver := 1 % g.Size()
	x := []float32{0}
	var works []*dist.Work
	if g.Rank() == 0 {
		x[0] = 1
		message := []float32{x[0]} // a copy, because a lone rank also receives into x
		works = append(works, dist.Isend(ctx, g, message, receiver, tag))
		fmt.Println("Rank 0 started sending")
	}
	if g.Rank() == receiver {
		works = append(works, dist.Irecv(ctx, g, x, 0, tag))
		fmt.Printf("Rank %d started receiving\n", receiver)
	}
	for _, w := range works {
		if err := w.Wait(ctx); err != nil {
			return 0, err
		}
	}
	return x[0], nil
}

// allReduce adds a 1 from each rank.
func allReduce(ctx context.Context, g *dist.Group) (float32, error) {
	x := []float32{1}
	err := dist.AllReduce(ctx, g, x, dist.Sum)
	return x[0], err
}

func main() {
	name := flag.String("example", "non_blocking", "non_blocking or all_reduce")
	size := flag.Int("world_size", 2, "how many ranks to start")
	flag.IntVar(size, "world-size", *size, "the same as -world_size")
	flag.Parse()
	if examples[*name] == nil || *size < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "expected --example non_blocking or all_reduce, and a --world_size of at least 1")
		os.Exit(2)
	}
	log.SetFlags(0)
	if err := run(context.Background(), *name, *size); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string, size int) error {
	g, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return err
	}
	defer g.Close()

	// Without a launcher, Join gives a group of one. This process then starts the ranks, and is none of them.
	if g.Size() == 1 && size > 1 && !launched() {
		return startRanks(ctx, size)
	}

	value, err := examples[name](ctx, g)
	if err != nil {
		return err
	}
	fmt.Printf("Rank %d has data %v\n", g.Rank(), value)
	return nil
}

// launched reports whether a launcher started this process, which may be its only rank.
func launched() bool {
	variables := []string{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_STEP_NODELIST", "JOB_COMPLETION_INDEX"}
	return slices.ContainsFunc(variables, func(name string) bool { return os.Getenv(name) != "" })
}

// startRanks is a small launcher. It serves the store on a free port, and the first rank to fail ends the others.
func startRanks(ctx context.Context, size int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server, err := store.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	host, port, err := net.SplitHostPort(server.Addr())
	if err != nil {
		return err
	}

	shared := []string{
		fmt.Sprint("WORLD_SIZE=", size),
		"MASTER_ADDR=" + host,
		"MASTER_PORT=" + port,
		"TORCHELASTIC_USE_AGENT_STORE=True", // the launcher serves the store, so rank 0 must not
		"GAGGLE_TOKEN=" + rand.Text(),       // a secret by which the ranks know each other
	}
	ranks, ctx := errgroup.WithContext(ctx)
	for rank := range size {
		cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Env = slices.Concat(os.Environ(), shared, []string{fmt.Sprint("RANK=", rank)})
		ranks.Go(func() error {
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("rank %d: %w", rank, err)
			}
			return nil
		})
	}
	return ranks.Wait()
}
