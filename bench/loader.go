package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// photos writes shards of ImageNet-sized JPEG files, and returns their folder.
func (b *bench) photos(count int) (string, error) {
	dir := filepath.Join(b.dir, fmt.Sprint("photos-", count))
	if _, err := os.Stat(dir); err == nil { // another suite has
		return dir, nil
	}
	cmd, err := peers.Python(b.ctx, "torch", peers.Script("make_photos.py"), dir, fmt.Sprint(count))
	if err != nil {
		return "", err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return dir, nil
}

// loader times JPEG shards to augmented batches, on two workers.
func (b *bench) loader() error {
	const rounds, target, mostMegabytes = 5, 1.1, 200
	dir, err := b.photos(2000)
	if err != nil {
		return err
	}
	var ours, theirs, megabytes []float64
	for round := 1; round <= rounds; round++ {
		peer, err := b.peer("torch", "loader_torch.py", dir, "2")
		if err != nil {
			return err
		}
		o, err := b.ours("bench", "loader", "--data", filepath.Join(dir, "photos.json"), "--workers", "2")
		if err != nil {
			return err
		}
		ours, theirs, megabytes = append(ours, o.result("images_per_s")), append(theirs, peer.result("images_per_s")), append(megabytes, o.megabytes)
		progress("loader, round %d: Gaggle %.0f, webdataset %.0f images/s", round, o.result("images_per_s"), peer.result("images_per_s"))
	}
	x, y, peak := median(ours), median(theirs), slices.Max(megabytes)
	b.speedUp("JPEG loading, images/s (webdataset)", fmt.Sprintf("%.0f", x), fmt.Sprintf("%.0f", y), x/y, target)
	b.below("  its peak memory, MB", peak, mostMegabytes)
	return nil
}
