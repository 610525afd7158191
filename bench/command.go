package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// jemalloc gives a Python peer the allocator that PyTorch's tuning guide recommends. The scripts check that it was
// loaded: see peers/allocator.py.
//
// The settings are those of Intel's guide, to which PyTorch's refers, and keep freed memory for reuse. That guide
// gives a very long decay where this has -1, for never. With any other value, jemalloc 5.3 returns each large tensor
// to the kernel at once, and a training step takes more page faults than it does with glibc's allocator.
var jemalloc = []string{
	"LD_PRELOAD=libjemalloc.so.2",
	"MALLOC_CONF=oversize_threshold:1,background_thread:true,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1",
}

// A command describes a process. Unlike an [exec.Cmd], it can be run many times.
type command struct {
	args []string // beginning with the program
	env  []string // added to this process's environment; the last value of a name wins
	err  error    // why it cannot run, such as a peer that is not installed
}

func newCommand(args ...string) command {
	return command{args: args}
}

// gaggle returns a command of Gaggle's that prints JSON.
func (b *bench) gaggle(args ...string) command {
	return newCommand(b.binary, "--json").withArgs(args...)
}

// peer returns a command that runs a script in bench/peers on jemalloc, in the environment "torch", "ray" or "zoo".
func (b *bench) peer(environment, script string, args ...string) command {
	python, err := peers.Python(b.ctx, environment, peers.Script(script))
	if err != nil {
		return command{err: err}
	}
	return command{args: python.Args, env: python.Env}.withArgs(args...).withEnv(jemalloc...)
}

// withoutJemalloc gives a peer the system's allocator again.
func (c command) withoutJemalloc() command { return c.withEnv("LD_PRELOAD=") }

// offline returns a command that runs c on a network of its own, with only loopback. That needs root.
func offline(c command) command {
	c.args = slices.Concat([]string{peers.Script("offline")}, c.args)
	return c
}

// onRanks returns a command that starts n copies of c under Gaggle's launcher.
func (b *bench) onRanks(n int, c command) command {
	c.args = slices.Concat([]string{b.binary, "run", "-n", fmt.Sprint(n), "--"}, c.args)
	return c
}

func (c command) withArgs(args ...string) command {
	c.args = slices.Concat(c.args, args)
	return c
}

func (c command) withEnv(env ...string) command {
	c.env = slices.Concat(c.env, env)
	return c
}

func (c command) String() string {
	return strings.Join(c.args, " ")
}

// prepare returns a process for c that has not been started.
func (b *bench) prepare(c command) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, c.args[0], c.args[1:]...)
	cmd.Env = slices.Concat(os.Environ(), c.env)
	return cmd
}

// run runs a command to its end.
func (b *bench) run(c command) (result, error) {
	if c.err != nil {
		return result{}, c.err
	}
	var stdout, stderr bytes.Buffer
	cmd := b.prepare(c)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr

	start := time.Now()
	if err := cmd.Run(); err != nil {
		return result{}, fmt.Errorf("%v: %w\n%s", c, err, &stderr)
	}
	seconds := time.Since(start).Seconds()

	return result{
		source:  c.String(),
		records: parseRecords(stdout.Bytes()),
		seconds: seconds,
		peakMB:  peakBytes(cmd.ProcessState) / 1e6,
	}, nil
}
