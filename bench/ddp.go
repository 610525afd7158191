package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// ddp times gaggle train on ranks of one thread, loading included, against DistributedDataParallel on one batch.
func (b *bench) ddp() error {
	const (
		rounds        = 3
		convNetTarget = 7
		resNetTarget  = 1.2
		scalingTarget = 1.8 // for two ranks' rate over one's
	)
	pytorch := func(model, batch, steps string) side[throughput] {
		return b.throughputOf("DDP", b.onRanks(2, b.peer("torch", "ddp_torch.py", model, batch, steps)))
	}

	convNet := b.trainOnRanks("Gaggle", 2, "--data", peers.FashionMNIST, "--batch-size", "64", "--epochs", "5")
	err := b.compareRates("ConvNet on 2 ranks, batch 64", rounds, convNetTarget, convNet, pytorch("convnet", "64", "500"))
	if err != nil {
		return err
	}

	resNet := func(name string, ranks int) side[throughput] {
		return b.trainOnRanks(name, ranks, "--model", "resnet50", "--classes", "1000", "--data", "sample",
			"--max-steps", "7", "--log-every", "1", "--batch-size", fmt.Sprint(16*ranks))
	}
	const what = "resnet50 on 2 ranks, batch 32"
	readings, err := alternate(what, b.rounds(rounds),
		pytorch("resnet50", "32", "3"), resNet("Gaggle", 2), resNet("Gaggle on one rank", 1))
	if err != nil {
		return err
	}
	peer, twoRanks, oneRank := medianRate(readings[0]), medianRate(readings[1]), medianRate(readings[2])

	b.report.add(rateRow(what+", images/s (DDP)", twoRanks, peer).ratioAtLeast(resNetTarget))
	b.report.add(rateRow("  the same (one such rank)", twoRanks, oneRank).ratioAtLeast(scalingTarget))
	return nil
}

// trainOnRanks returns a side that runs gaggle train on ranks of one thread each.
func (b *bench) trainOnRanks(name string, ranks int, flags ...string) side[throughput] {
	out := filepath.Join(b.dir, "ddp")
	train := b.gaggle("train", "--out", out).withArgs(flags...).withEnv("GOMAXPROCS=1")
	return side[throughput]{name, func(int) (throughput, error) {
		defer os.RemoveAll(out) // or the next run would resume this one
		r, err := b.run(b.onRanks(ranks, train))
		if err != nil {
			return throughput{}, err
		}
		rate, err := medianLoggedRate(filepath.Join(out, "metrics.jsonl"))
		return throughput{imagesPerSecond: rate, peakMB: r.peakMB}, err
	}}
}

// medianLoggedRate returns the median of the rates in a run's metrics, as the peer takes its median step.
func medianLoggedRate(path string) (float64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var rates []float64
	for _, r := range parseRecords(text) {
		if rate, ok := r["images_per_s"].(float64); ok { // not every line has one
			rates = append(rates, rate)
		}
	}
	if len(rates) == 0 {
		return 0, fmt.Errorf("%s: expected a line with %q, found none", path, "images_per_s")
	}
	return median(rates), nil
}
