package main

import (
	"fmt"
	"maps"
	"slices"
)

// train times a ConvNet's training step on one thread, at each batch size that the peer reports.
func (b *bench) train() error {
	const rounds, target = 5, 6
	ours, theirs := map[float64][]float64{}, map[float64][]float64{}
	for round := 1; round <= rounds; round++ {
		peer, err := b.peer("torch", "train_torch.py", "1")
		if err != nil {
			return err
		}
		for _, line := range peer.lines {
			batch, _ := line["batch"].(float64)
			rate, _ := line["images_per_s"].(float64)
			o, err := b.ours("bench", "train", "--model", "convnet", "--threads", "1", "--batch-size", fmt.Sprint(batch))
			if err != nil {
				return err
			}
			ours[batch], theirs[batch] = append(ours[batch], o.result("images_per_s")), append(theirs[batch], rate)
			progress("train, round %d, batch %v: Gaggle %.0f, PyTorch %.0f images/s", round, batch, o.result("images_per_s"), rate)
		}
	}
	for _, batch := range slices.Sorted(maps.Keys(ours)) {
		x, y := median(ours[batch]), median(theirs[batch])
		b.speedUp(fmt.Sprintf("ConvNet training, batch %v, images/s (PyTorch)", batch), fmt.Sprintf("%.0f", x), fmt.Sprintf("%.0f", y), x/y, target)
	}
	return nil
}
