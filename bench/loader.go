package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const (
	photoCount = 2000          // which fills 8 shards
	photoIndex = "photos.json" // the index of the shards, in their folder
)

// photos returns a folder of shards that hold count ImageNet-sized JPEG files. It writes them once for all suites.
func (b *bench) photos(count int) (string, error) {
	dir := filepath.Join(b.dir, fmt.Sprint("photos-", count))
	if _, err := os.Stat(filepath.Join(dir, photoIndex)); err == nil { // the index is written last
		return dir, nil
	}
	if _, err := b.run(b.peer("torch", "make_photos.py", dir, fmt.Sprint(count))); err != nil {
		return "", err
	}
	return dir, nil
}

// loader times the way from JPEG shards to augmented batches, on two workers.
func (b *bench) loader() error {
	const (
		rounds         = 5
		speedTarget    = 2.5
		memoryTargetMB = 200
	)
	dir, err := b.photos(photoCount)
	if err != nil {
		return err
	}
	gaggle := b.gaggle("bench", "loader", "--data", filepath.Join(dir, photoIndex), "--workers", "2")
	webdataset := b.peer("torch", "loader_torch.py", dir, "2")
	readings, err := alternate("JPEG loading", b.rounds(rounds),
		b.throughputOf("Gaggle", gaggle),
		b.throughputOf("webdataset", webdataset.withoutJemalloc()),
		b.throughputOf("webdataset on jemalloc", webdataset))
	if err != nil {
		return err
	}
	ours, peer := readings[0], max(medianRate(readings[1]), medianRate(readings[2]))

	speed := rateRow("JPEG loading, images/s (webdataset)", medianRate(ours), peer)
	b.report.add(speed.ratioAtLeast(speedTarget))
	b.report.add(soloRow("  its peak memory, MB", slices.Max(peakMemories(ours))).below(memoryTargetMB))
	return nil
}
