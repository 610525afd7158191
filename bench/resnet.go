package main

import (
	"fmt"
	"slices"
)

// A resNetCase is one shape of training step.
type resNetCase struct {
	model, batch, imageSize string
	speedTarget             float64 // the least that Gaggle's rate over PyTorch's may be
	memoryTarget            float64 // the most that Gaggle's peak memory over PyTorch's may be, or 0 for no such row
}

var resNetCases = []resNetCase{
	{model: "resnet50", batch: "32", imageSize: "224", speedTarget: 1.25, memoryTarget: 0.75},
	{model: "resnet18", batch: "32", imageSize: "224", speedTarget: 1},
	{model: "resnet50", batch: "12", imageSize: "160", speedTarget: 1},
}

// resNet times training steps on two threads, against the faster of PyTorch's two layouts.
func (b *bench) resNet() error {
	for _, c := range resNetCases {
		if err := b.compareResNet(c); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) compareResNet(c resNetCase) error {
	const rounds = 3
	what := fmt.Sprintf("%s training, batch %s at %s", c.model, c.batch, c.imageSize)
	gaggle := b.gaggle("bench", "train", "--threads", "2",
		"--model", c.model, "--batch-size", c.batch, "--image-size", c.imageSize)
	pytorch := b.peer("torch", "resnet_torch.py", "2", c.model, c.batch, c.imageSize)

	readings, err := alternate(what, b.rounds(rounds),
		b.throughputOf("Gaggle", gaggle),
		b.throughputOf("PyTorch NCHW", pytorch.withArgs("nchw")),
		b.throughputOf("PyTorch channels-last", pytorch.withArgs("channels_last")))
	if err != nil {
		return err
	}
	ours, nchw, channelsLast := readings[0], readings[1], readings[2]

	peerRate := max(medianRate(nchw), medianRate(channelsLast))
	b.report.add(rateRow(what+", images/s (PyTorch)", medianRate(ours), peerRate).ratioAtLeast(c.speedTarget))
	if c.memoryTarget > 0 {
		ourMB := slices.Max(peakMemories(ours))
		peerMB := min(median(peakMemories(nchw)), median(peakMemories(channelsLast)))
		b.report.add(costRow("  its peak memory, MB", ourMB, peerMB).ratioAtMost(c.memoryTarget))
	}
	return nil
}
