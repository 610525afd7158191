// Bench measures Gaggle beside its peers, alternating between them, and prints both figures and their ratio.
//
//	bench/peers/setup       # once
//	go run ./bench          # everything on the CPU
//	go run ./bench train    # or some of the suites
//	go run ./bench gpu      # on a machine with a GPU: see docs/gpu.md
//
// It exits with status 1 if a target is missed. Run it on a machine that is doing nothing else.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

type suite struct {
	name string
	run  func(*bench) error
}

var suites = []suite{
	{"train", (*bench).train}, {"tune", (*bench).tune}, {"allreduce", (*bench).allReduce}, {"loader", (*bench).loader},
	{"resnet", (*bench).resNet}, {"infer", (*bench).infer}, {"learn", (*bench).learn}, {"ddp", (*bench).ddp},
	{"python", (*bench).python}, {"serve", (*bench).serve}, {"overload", (*bench).overload}, {"search", (*bench).search},
	{"gpu", (*bench).gpu},
}

type bench struct {
	ctx    context.Context
	dir    string // for scratch files
	gaggle string
	rows   []row
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(names []string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("there is no suite named %q", name)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{ctx: ctx}
	if b.dir, err = os.MkdirTemp("", "gaggle-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.gaggle, err = peers.BuildGaggle(b.dir); err != nil {
		return err
	}
	for _, s := range suites {
		if len(names) == 0 && s.name != "gpu" || slices.Contains(names, s.name) {
			err = errors.Join(err, s.run(b))
		}
	}
	return errors.Join(err, b.report())
}
