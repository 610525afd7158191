package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// ddp times the whole of gaggle train on ranks of one thread, loading included, against PyTorch's steps on one batch.
func (b *bench) ddp() error {
	ours := func(ranks, flags string) func() (outcome, error) {
		return func() (outcome, error) {
			out := filepath.Join(b.dir, "ddp")
			defer os.RemoveAll(out)
			if _, err := b.oursWith([]string{"GOMAXPROCS=1"}, append([]string{"run", "-n", ranks, "--", b.gaggle, "train", "--json", "--out", out}, strings.Fields(flags)...)...); err != nil {
				return outcome{}, err
			}
			return medianRate(filepath.Join(out, "metrics.jsonl"))
		}
	}
	theirs := func(args ...string) func() (outcome, error) {
		return func() (outcome, error) {
			python, err := peers.Python(b.ctx, "torch", append([]string{peers.Script("ddp_torch.py")}, args...)...)
			if err != nil {
				return outcome{}, err
			}
			cmd := exec.CommandContext(b.ctx, b.gaggle, append([]string{"run", "-n", "2", "--"}, python.Args...)...)
			cmd.Env = python.Env
			return measure(cmd)
		}
	}
	const resNet = "--model resnet50 --classes 1000 --data sample --max-steps 7 --log-every 1 --batch-size "
	for _, c := range []struct {
		what         string
		ours, theirs func() (outcome, error)
		target       float64
	}{
		{"ConvNet on 2 ranks, batch 64, images/s (DDP)", ours("2", "--data "+peers.FashionMNIST+" --batch-size 64 --epochs 5"), theirs("convnet", "64", "500"), 7},
		{"resnet50 on 2 ranks, batch 32, images/s (DDP)", ours("2", resNet+"32"), theirs("resnet50", "32", "3"), 1.2},
		{"  the same (one such rank)", ours("2", resNet+"32"), ours("1", resNet+"16"), 1.8},
	} {
		x, y, err := b.alternate(c.what, 3, c.ours, c.theirs)
		if err != nil {
			return err
		}
		b.speedUp(c.what, fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), x/y, c.target)
	}
	return nil
}

// medianRate takes the median line of a run's metrics, as the peer takes its median step.
func medianRate(path string) (outcome, error) {
	text, err := os.ReadFile(path)
	var rates []float64
	for line := range bytes.Lines(text) {
		var metrics map[string]any
		if json.Unmarshal(line, &metrics) == nil && metrics["images_per_s"] != nil {
			rates = append(rates, metrics["images_per_s"].(float64))
		}
	}
	if len(rates) == 0 {
		return outcome{}, fmt.Errorf("%s gives no speed: %w", path, err)
	}
	return outcome{lines: []map[string]any{{"images_per_s": median(rates)}}}, nil
}
