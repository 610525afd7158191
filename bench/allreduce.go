package main

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/peers"
)

// The sizes that every side times.
var allReduceSizes = []struct {
	name  string
	bytes float64
	class int // which of a contest's targets holds
}{{"4 B", 4, 0}, {"4 KiB", 4 << 10, 0}, {"256 KiB", 256 << 10, 1}, {"4 MiB", 4 << 20, 1}, {"64 MiB", 64 << 20, 2}}

type contest struct {
	ranks           int
	transport, peer string
	targets         [3]float64 // for our time over the peer's
}

var contests = []contest{
	{2, "auto", "Open MPI", [3]float64{1, 0.7, 0.4}},
	{2, "tcp", "Gloo", [3]float64{0.15, 0.5, 0.8}},
	{4, "auto", "Open MPI", [3]float64{1.2, 0.8, 0.5}},
}

// allReduce times an in-place sum of float32s between processes.
func (b *bench) allReduce() error {
	mpi := filepath.Join(b.dir, "allreduce_mpi")
	if out, err := exec.CommandContext(b.ctx, "mpicc", "-O2", "-o", mpi, peers.Script("allreduce_mpi.c")).CombinedOutput(); err != nil {
		return fmt.Errorf("building the Open MPI peer: %w: %s", err, out)
	}
	for _, c := range contests {
		if err := b.contest(c, mpi); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) contest(c contest, mpi string) error {
	const rounds = 7
	what := fmt.Sprintf("All-reduce, %d ranks, %s", c.ranks, map[string]string{"auto": "shared memory", "tcp": "TCP"}[c.transport])
	times := [2]map[any][]float64{{}, {}} // ours and the peer's, by bytes
	for round := 1; round <= rounds; round++ {
		ours, err := b.oursWith([]string{"GAGGLE_TRANSPORT=" + c.transport}, "bench", "allreduce", "-n", fmt.Sprint(c.ranks))
		if err != nil {
			return err
		}
		theirs, err := b.allReducePeer(c, mpi)
		if err != nil {
			return err
		}
		var read [2][]float64
		for side, o := range []outcome{ours, theirs} {
			if len(o.lines) != len(allReduceSizes) {
				return fmt.Errorf("expected %d sizes, found %v", len(allReduceSizes), o.lines)
			}
			for _, line := range o.lines {
				us, _ := line["us"].(float64)
				times[side][line["bytes"]], read[side] = append(times[side][line["bytes"]], us), append(read[side], us)
			}
		}
		progress("%s, round %d: Gaggle %.2f, %s %.2f µs", what, round, read[0], c.peer, read[1])
	}
	for _, size := range allReduceSizes {
		x, y, target := median(times[0][size.bytes]), median(times[1][size.bytes]), c.targets[size.class]
		b.rows = append(b.rows, row{
			fmt.Sprintf("%s, %s, µs (%s)", what, size.name, c.peer), fmt.Sprintf("%.2f", x), fmt.Sprintf("%.2f", y),
			fmt.Sprintf("%.2f", x/y), fmt.Sprint("≤ ", target), x/y <= target,
		})
	}
	return nil
}

func (b *bench) allReducePeer(c contest, mpi string) (outcome, error) {
	if c.peer == "Gloo" {
		return b.peer("torch", "allreduce_gloo.py", fmt.Sprint(c.ranks))
	}
	cmd, err := peers.Mpirun(b.ctx, c.ranks, mpi, "open-mpi")
	if err != nil {
		return outcome{}, err
	}
	return measure(cmd)
}
