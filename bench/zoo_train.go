package main

import "fmt"

const (
	stepMeanTarget   = 1.8 // for the geometric mean of Gaggle's rates over PyTorch's
	stepLeastTarget  = 1.1 // for each of those ratios
	stepMemoryTarget = 0.8 // for Gaggle's peak memory over PyTorch's
)

// zooTrain times a training step of each image model, against PyTorch.
func (b *bench) zooTrain() error {
	names, err := b.zooOptions.names()
	if err != nil {
		return err
	}
	var ratios []float64
	for _, name := range names {
		if name == zooEncoder {
			continue
		}
		// A large batch takes long, so it gets only the layout that was faster for the small one.
		layouts := []string{"channels_last", "nchw"}
		for _, batch := range []string{"8", "32"} {
			ratio, faster, err := b.compareSteps(name, batch, layouts)
			if err != nil {
				return err
			}
			ratios = append(ratios, ratio)
			layouts = []string{faster}
		}
	}
	b.report.add(meanRow(ratios).ratioAtLeast(stepMeanTarget))
	return nil
}

// compareSteps reports a step's speed and memory against PyTorch's in the fastest of some layouts.
// It returns the ratio of the speeds, and that layout.
func (b *bench) compareSteps(name, batch string, layouts []string) (ratio float64, fastest string, err error) {
	gaggle := b.gaggle("bench", "train", "--model", name, "--threads", zooThreads, "--batch-size", batch)
	sides := []side[throughput]{b.throughputOf("Gaggle", gaggle)}
	for _, layout := range layouts {
		pytorch := b.peer("zoo", "train_zoo.py", zooThreads, name, batch, layout)
		sides = append(sides, b.throughputOf("PyTorch "+layout, pytorch))
	}
	what := fmt.Sprintf("%s training, batch %s", name, batch)
	readings, err := alternate(what, 1, sides...)
	if err != nil {
		return 0, "", err
	}

	peer := fastestPeer(readings)
	what = fmt.Sprintf("%s, images/s (%s)", what, sides[peer].name)
	speed := rateRow(what, medianRate(readings[0]), medianRate(readings[peer]))
	memory := costRow("  its peak memory, MB", readings[0][0].peakMB, readings[peer][0].peakMB)
	b.report.add(speed.ratioAtLeast(stepLeastTarget))
	b.report.add(memory.ratioAtMost(stepMemoryTarget))
	return speed.ratio, layouts[peer-1], nil
}
