package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// tune times the whole command of the day-0 search on Fashion-MNIST, from the gzipped files.
func (b *bench) tune() error {
	const target, leastAccuracy, mostMegabytes = 15, 0.82, 200
	var seconds, accuracy [2][]float64 // ours, and the peer's
	var megabytes []float64
	for _, seed := range []string{"1", "2", "3"} {
		ours, err := b.ours("tune", "--data", peers.FashionMNIST, "--model-dir", filepath.Join(b.dir, "registry"+seed), "--day", "0", "--from-scratch", "--seed", seed)
		if err != nil {
			return err
		}
		peer, err := b.peer("ray", "tune_ray.py", seed)
		if err != nil {
			return err
		}
		seconds[0], accuracy[0] = append(seconds[0], ours.seconds), append(accuracy[0], ours.result("accuracy"))
		seconds[1], accuracy[1] = append(seconds[1], peer.seconds), append(accuracy[1], peer.result("best_accuracy"))
		megabytes = append(megabytes, ours.megabytes)
		progress("tune, seed %s: Gaggle %.2f s for %v epochs, accuracy %.4f; Ray Tune %.1f s for %v epochs, accuracy %.4f", seed,
			ours.seconds, ours.result("epochs"), ours.result("accuracy"), peer.seconds, peer.result("epochs"), peer.result("best_accuracy"))
	}
	x, y := median(seconds[0]), median(seconds[1])
	b.speedUp("Day-0 search, seconds (Ray Tune)", fmt.Sprintf("%.2f", x), fmt.Sprintf("%.1f", y), y/x, target)
	x, y = median(accuracy[0]), median(accuracy[1])
	peak := slices.Max(megabytes)
	b.rows = append(b.rows,
		row{"  its accuracy", fmt.Sprintf("%.4f", x), fmt.Sprintf("%.4f", y), "", fmt.Sprint("≥ ", leastAccuracy), x >= leastAccuracy},
		row{"  its peak memory, MB", fmt.Sprintf("%.0f", peak), "", "", fmt.Sprint("< ", mostMegabytes), peak < mostMegabytes})
	return nil
}
