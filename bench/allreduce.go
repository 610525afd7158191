package main

import (
	"fmt"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// allReduceSizes are the sizes that every side times.
var allReduceSizes = [...]struct {
	name  string
	bytes float64
}{
	{"4 B", 4},
	{"4 KiB", 4 << 10},
	{"256 KiB", 256 << 10},
	{"4 MiB", 4 << 20},
	{"64 MiB", 64 << 20},
}

// bySize holds a figure for each of allReduceSizes.
type bySize [len(allReduceSizes)]float64

// allReduce times an in-place sum of float32s between processes.
func (b *bench) allReduce() error {
	program := filepath.Join(b.dir, "allreduce_mpi")
	if _, err := b.run(newCommand("mpicc", "-O2", "-o", program, peers.Script("allreduce_mpi.c"))); err != nil {
		return fmt.Errorf("building the Open MPI peer: %w", err)
	}
	gaggle := func(ranks, transport string) side[bySize] {
		c := b.gaggle("bench", "allreduce", "-n", ranks)
		return b.allReduceTimes("Gaggle", c.withEnv("GAGGLE_TRANSPORT="+transport))
	}
	openMPI := func(ranks int) side[bySize] {
		return b.allReduceTimes("Open MPI", b.mpirun(ranks, program, "open-mpi"))
	}

	cases := []struct {
		what       string
		ours, peer side[bySize]
		targets    bySize // the most that Gaggle's time over the peer's may be
	}{
		{"All-reduce, 2 ranks, shared memory", gaggle("2", "auto"), openMPI(2), bySize{1, 1, 0.7, 0.7, 0.4}},
		{"All-reduce, 2 ranks, TCP", gaggle("2", "tcp"), b.gloo(), bySize{0.15, 0.15, 0.5, 0.5, 0.8}},
		{"All-reduce, 4 ranks, shared memory", gaggle("4", "auto"), openMPI(4), bySize{1.2, 1.2, 0.8, 0.8, 0.5}},
	}
	for _, c := range cases {
		ours, peer, err := b.compareAllReduce(c.what, c.ours, c.peer)
		if err != nil {
			return err
		}
		for i, size := range allReduceSizes {
			label := fmt.Sprintf("%s, %s, µs (%s)", c.what, size.name, c.peer.name)
			b.report.add(costRow(label, ours[i], peer[i]).ratioAtMost(c.targets[i]))
		}
	}
	return nil
}

// pythonBackend times one PyTorch script of all-reduces on Gaggle's backend, and on Gloo.
func (b *bench) pythonBackend() error {
	const what = "torch.distributed all-reduce, 2 ranks"
	targets := bySize{8, 8, 8, 8, 3} // the least that Gloo's time over Gaggle's may be

	pythonPath, err := peers.InstallPackage(b.ctx, b.dir)
	if err != nil {
		return err
	}
	script := b.peer("torch", "allreduce_gloo.py", "2", "gaggle").withEnv(pythonPath)
	ours, peer, err := b.compareAllReduce(what, b.allReduceTimes("Gaggle", script), b.gloo())
	if err != nil {
		return err
	}
	for i, size := range allReduceSizes {
		label := fmt.Sprintf("%s, %s, µs (Gloo)", what, size.name)
		b.report.add(timeRow(label, ours[i], peer[i]).ratioAtLeast(targets[i]))
	}
	return nil
}

// gloo returns PyTorch's own backend, on two ranks.
func (b *bench) gloo() side[bySize] {
	return b.allReduceTimes("Gloo", b.peer("torch", "allreduce_gloo.py", "2"))
}

// mpirun returns a command that starts a program on ranks under Open MPI.
func (b *bench) mpirun(ranks int, args ...string) command {
	cmd, err := peers.Mpirun(b.ctx, ranks, args...)
	if err != nil {
		return command{err: err}
	}
	return newCommand(cmd.Args...)
}

// allReduceTimes returns a side that runs a command, which must print "bytes" and "us" for each size.
func (b *bench) allReduceTimes(name string, c command) side[bySize] {
	return side[bySize]{name, func(int) (bySize, error) {
		r, err := b.run(c)
		if err != nil {
			return bySize{}, err
		}
		return microsecondsBySize(r)
	}}
}

func microsecondsBySize(r result) (bySize, error) {
	var times bySize
	for i, size := range allReduceSizes {
		line, err := r.where("bytes", size.bytes)
		if err != nil {
			return bySize{}, err
		}
		times[i], err = line.number("us")
		if err != nil {
			return bySize{}, err
		}
	}
	return times, nil
}

// compareAllReduce alternates two sides, and returns the median times of each.
func (b *bench) compareAllReduce(what string, ours, peer side[bySize]) (ourTimes, peerTimes bySize, err error) {
	const rounds = 7
	readings, err := alternate(what+", µs", b.rounds(rounds), ours, peer)
	if err != nil {
		return bySize{}, bySize{}, err
	}
	for i := range allReduceSizes {
		atSize := func(times bySize) float64 { return times[i] }
		ourTimes[i] = median(column(readings[0], atSize))
		peerTimes[i] = median(column(readings[1], atSize))
	}
	return ourTimes, peerTimes, nil
}
