// Bench measures Gaggle beside its peers, alternating between them, and prints both figures and their ratio.
//
//	bench/peers/setup           # once
//	bench/peers/setup openvino  # once, for zoo and int8
//	go run ./bench              # every suite
//	go run ./bench train serve  # some of the suites
//	go run ./bench -rounds 1    # quicker and noisier
//	go run ./bench -zoo-dir /tmp/zoo -zoo-models minilm,resnet50 zoo
//
// Each row goes to standard output as soon as it is measured, and each round's readings to standard error.
// A suite that fails does not stop the others. The exit status is 1 if a suite failed or a target was missed.
// Run it on a machine that is doing nothing else. docs/performance.md describes each suite.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// A suite is a set of measurements that can be run alone. Its targets are set beside its code.
type suite struct {
	name string
	run  func(*bench) error
}

// suites always run in this order. Linux counts this process's peak memory towards that of each child, so
// overload, which builds a ResNet-50 here, comes after the suites that measure a small child's.
var suites = []suite{
	{"train", (*bench).train},
	{"tune", (*bench).tune},
	{"allreduce", (*bench).allReduce},
	{"jpeg", (*bench).jpeg},
	{"loader", (*bench).loader},
	{"bucket", (*bench).bucket},
	{"zoo-train", (*bench).zooTrain},
	{"zoo", (*bench).zoo},
	{"int8", (*bench).int8},
	{"int8-accuracy", (*bench).int8Accuracy},
	{"learn", (*bench).learn},
	{"head", (*bench).head},
	{"ddp", (*bench).ddp},
	{"python", (*bench).pythonBackend},
	{"serve", (*bench).serve},
	{"overload", (*bench).overload},
	{"serve-photos", (*bench).servePhotos},
	{"flood", (*bench).flood},
	{"search", (*bench).search},
}

// A bench holds what the suites of one run share.
type bench struct {
	ctx       context.Context
	dir       string // for scratch files
	binary    string // the gaggle command, built from this checkout
	maxRounds int    // or 0 for no limit
	report    *report

	zooOptions zooOptions
}

func main() {
	var b bench
	flag.IntVar(&b.maxRounds, "rounds", 0, "take at most this many readings a figure (default: each suite's own)")
	flag.StringVar(&b.zooOptions.models, "zoo-models", "", "the models of zoo, zoo-train and int8: A,B (default: all)")
	flag.StringVar(&b.zooOptions.dir, "zoo-dir", "", "a folder in which zoo and int8 keep their files between runs")
	bucketDir := flag.String("serve-bucket", "", "what the suite bucket starts itself with: serve this folder as S3")
	flag.Parse()

	var err error
	if *bucketDir != "" {
		err = serveBucket(*bucketDir)
	} else {
		err = b.runNamed(flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// runNamed builds the command in a scratch folder, and runs the suites.
func (b *bench) runNamed(names []string) error {
	if b.maxRounds < 0 {
		return fmt.Errorf("expected a positive number of rounds, found %d", b.maxRounds)
	}
	chosen, err := chooseSuites(names)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	dir, err := os.MkdirTemp("", "gaggle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	binary, err := peers.BuildGaggle(dir)
	if err != nil {
		return err
	}
	b.ctx, b.dir, b.binary, b.report = ctx, dir, binary, newReport(os.Stdout)
	return b.runSuites(chosen)
}

// chooseSuites returns the named suites or, given no names, all.
func chooseSuites(names []string) ([]suite, error) {
	var known []string
	var chosen []suite
	for _, s := range suites {
		known = append(known, s.name)
		if len(names) == 0 || slices.Contains(names, s.name) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no suite named %q: expected %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// runSuites runs each suite whatever became of the one before, until it is interrupted, and prints the summary.
func (b *bench) runSuites(chosen []suite) error {
	for _, s := range chosen {
		start := time.Now()
		if err := s.run(b); err != nil {
			b.report.suiteFailed(s.name, err)
		}
		progress("%s took %v", s.name, time.Since(start).Round(time.Second))
		if b.ctx.Err() != nil {
			break
		}
	}
	if err := b.report.summarize(); err != nil {
		return err
	}
	return b.ctx.Err()
}

// progress prints a line that is no part of the report.
func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}
