package main

import (
	"fmt"
	"slices"
)

// resNet times training steps on two threads, against the faster of PyTorch's two layouts.
func (b *bench) resNet() error {
	const rounds, mostMemory = 3, 0.75
	for _, c := range []struct {
		model, batch, side string
		target             float64
	}{{"resnet50", "32", "224", 1.25}, {"resnet18", "32", "224", 1}, {"resnet50", "12", "160", 1}} {
		var rates, megabytes [3][]float64 // ours, and each layout's
		for round := 1; round <= rounds; round++ {
			for side, layout := range []string{"", "nchw", "channels_last"} {
				run := func() (outcome, error) {
					return b.peer("torch", "resnet_torch.py", "2", c.model, c.batch, c.side, layout)
				}
				if side == 0 {
					run = func() (outcome, error) {
						return b.ours("bench", "train", "--model", c.model, "--batch-size", c.batch, "--image-size", c.side, "--threads", "2")
					}
				}
				o, err := run()
				if err != nil {
					return err
				}
				rates[side], megabytes[side] = append(rates[side], o.result("images_per_s")), append(megabytes[side], o.megabytes)
			}
			progress("%s, batch %s at %s, round %d: Gaggle %.1f, PyTorch %.1f and %.1f images/s", c.model, c.batch, c.side, round, rates[0][round-1], rates[1][round-1], rates[2][round-1])
		}
		faster := 1
		if median(rates[2]) > median(rates[1]) {
			faster = 2
		}
		x, y := median(rates[0]), median(rates[faster])
		b.speedUp(fmt.Sprintf("%s training, batch %s at %s, images/s (PyTorch)", c.model, c.batch, c.side), fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), x/y, c.target)
		if x, y := slices.Max(megabytes[0]), median(megabytes[faster]); c.target > 1 {
			b.rows = append(b.rows, row{"  its peak memory, MB", fmt.Sprintf("%.0f", x), fmt.Sprintf("%.0f", y), fmt.Sprintf("%.2f", x/y), fmt.Sprint("≤ ", mostMemory), x/y <= mostMemory})
		}
	}
	return nil
}

// infer times ResNet-50 on one image.
func (b *bench) infer() error {
	x, y, err := b.alternate("infer", 7,
		func() (outcome, error) {
			return b.ours("bench", "infer", "--model", "resnet50", "--batch-size", "1", "--threads", "2")
		},
		func() (outcome, error) { return b.peer("torch", "infer_onnx.py", "2") })
	if err == nil {
		b.speedUp("resnet50 inference, batch 1, images/s (ONNX Runtime)", fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), x/y, 1.05)
	}
	return err
}

// alternate returns the median images a second of each side.
func (b *bench) alternate(what string, rounds int, ours, theirs func() (outcome, error)) (x, y float64, err error) {
	var rates [2][]float64
	for round := range rounds {
		for side, run := range []func() (outcome, error){ours, theirs} {
			o, err := run()
			if err != nil {
				return 0, 0, err
			}
			rates[side] = append(rates[side], o.result("images_per_s"))
		}
		progress("%s, round %d: Gaggle %.1f, peer %.1f images/s", what, round+1, rates[0][round], rates[1][round])
	}
	return median(rates[0]), median(rates[1]), nil
}
