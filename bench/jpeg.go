package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/vision"
)

const jpegRounds = 5

// jpeg measures the memory that a large photograph takes, and times decoding alone.
func (b *bench) jpeg() error {
	const speedTarget, passes = 0.8, 5
	dir := filepath.Join(b.dir, "jpegs")
	if _, err := b.run(b.peer("torch", "make_jpegs.py", dir)); err != nil {
		return err
	}
	const targetMB = 64
	alone, err := b.largePhoto(filepath.Join(dir, "large.jpg"), "convnet") // whose own memory is next to none
	if err != nil {
		return err
	}
	b.report.add(soloRow("48 megapixels to an input, peak memory, MB", alone).below(targetMB))
	withNetwork, err := b.largePhoto(filepath.Join(dir, "large.jpg"), "mobilenetv3_small_100")
	if err != nil {
		return err
	}
	b.report.add(soloRow("  with MobileNetV3-Small", withNetwork).below(targetMB))

	for _, kind := range []string{"baseline", "progressive"} {
		files := filepath.Join(dir, kind)
		ours := side[throughput]{"Gaggle", func(int) (throughput, error) { return timeDecoding(files, passes) }}
		decode := b.peer("torch", "decode_pillow.py", files, fmt.Sprint(passes))
		pillow := b.throughputOf("Pillow", decode.withoutJemalloc()) // which would halve its speed
		if err := b.compareRates("Decoding "+kind+" JPEG", jpegRounds, speedTarget, ours, pillow); err != nil {
			return err
		}
	}
	return nil
}

// largePhoto returns the peak memory, in MB, of a process that classifies a photograph with a new model.
func (b *bench) largePhoto(photo, architecture string) (float64, error) {
	model := filepath.Join(b.dir, "new-"+architecture)
	_, err := b.run(b.gaggle("train", "--model", architecture, "--data", source.Sample,
		"--batch-size", "2", "--max-steps", "1", "--out", model))
	if err != nil {
		return 0, err
	}
	peaks, err := alternate("48 megapixels", b.rounds(jpegRounds), side[float64]{"MB", func(int) (float64, error) {
		r, err := b.run(b.gaggle("predict", model, photo))
		return r.peakMB, err
	}})
	if err != nil {
		return 0, err
	}
	return slices.Max(peaks[0]), nil
}

// timeDecoding times this process as decode_pillow.py times Pillow.
func timeDecoding(dir string, passes int) (throughput, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return throughput{}, err
	}
	files := make([][]byte, len(entries))
	for i, entry := range entries {
		files[i], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return throughput{}, err
		}
	}

	var m vision.Image
	seconds := make([]float64, 1+passes)
	for pass := range seconds {
		start := time.Now()
		for _, file := range files {
			if err := vision.Decode(&m, file); err != nil {
				return throughput{}, err
			}
		}
		seconds[pass] = time.Since(start).Seconds()
	}
	return throughput{imagesPerSecond: float64(len(files)) / median(seconds[1:])}, nil
}
