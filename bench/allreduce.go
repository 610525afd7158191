package main

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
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
	what := fmt.Sprintf("All-reduce, %d ranks, %s", c.ranks, map[string]string{"auto": "shared memory", "tcp": "TCP"}[c.transport])
	ours, theirs, err := alternateSizes(what, c.peer, func() (outcome, error) {
		return b.oursWith([]string{"GAGGLE_TRANSPORT=" + c.transport}, "bench", "allreduce", "-n", fmt.Sprint(c.ranks))
	}, func() (outcome, error) { return b.allReducePeer(c, mpi) })
	if err != nil {
		return err
	}
	for i, size := range allReduceSizes {
		x, y, target := ours[i], theirs[i], c.targets[size.class]
		b.rows = append(b.rows, row{
			fmt.Sprintf("%s, %s, µs (%s)", what, size.name, c.peer), fmt.Sprintf("%.2f", x), fmt.Sprintf("%.2f", y),
			fmt.Sprintf("%.2f", x/y), fmt.Sprint("≤ ", target), x/y <= target,
		})
	}
	return nil
}

// python times one PyTorch script under each backend.
func (b *bench) python() error {
	const what = "torch.distributed all-reduce, 2 ranks"
	path, err := peers.InstallPackage(b.ctx, b.dir)
	if err != nil {
		return err
	}
	ours, theirs, err := alternateSizes(what, "Gloo", func() (outcome, error) {
		cmd, err := peers.Python(b.ctx, "torch", peers.Script("allreduce_gloo.py"), "2", "gaggle")
		if err != nil {
			return outcome{}, err
		}
		cmd.Env = append(cmd.Env, path)
		return measure(cmd)
	}, func() (outcome, error) { return b.peer("torch", "allreduce_gloo.py", "2") })
	if err != nil {
		return err
	}
	for i, size := range allReduceSizes {
		x, y, targets := ours[i], theirs[i], [3]float64{8, 8, 3}
		b.speedUp(fmt.Sprintf("%s, %s, µs (Gloo)", what, size.name), fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), y/x, targets[size.class])
	}
	return nil
}

// alternateSizes returns each side's median time for each of allReduceSizes.
func alternateSizes(what, peer string, runOurs, runTheirs func() (outcome, error)) (ours, theirs []float64, err error) {
	const rounds = 7
	times := [2]map[any][]float64{{}, {}} // by bytes
	for round := 1; round <= rounds; round++ {
		var read [2][]float64
		for side, run := range []func() (outcome, error){runOurs, runTheirs} {
			o, err := run()
			if err != nil {
				return nil, nil, err
			}
			if len(o.lines) != len(allReduceSizes) {
				return nil, nil, fmt.Errorf("expected %d sizes, found %v", len(allReduceSizes), o.lines)
			}
			for _, line := range o.lines {
				us, _ := line["us"].(float64)
				times[side][line["bytes"]], read[side] = append(times[side][line["bytes"]], us), append(read[side], us)
			}
		}
		progress("%s, round %d: Gaggle %.2f, %s %.2f µs", what, round, read[0], peer, read[1])
	}
	for _, size := range allReduceSizes {
		ours, theirs = append(ours, median(times[0][size.bytes])), append(theirs, median(times[1][size.bytes]))
	}
	return ours, theirs, nil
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
