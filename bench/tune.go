package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// A searchRun is a reading of one whole search, from the start of its command to the exit.
type searchRun struct {
	seconds  float64
	epochs   float64 // over all trials
	accuracy float64 // of the winner
	peakMB   float64
}

func (s searchRun) String() string {
	return fmt.Sprintf("%.2f s for %v epochs, accuracy %.4f", s.seconds, s.epochs, s.accuracy)
}

// tune times the day-0 search on Fashion-MNIST, from the gzipped files. A round's number is its seed.
func (b *bench) tune() error {
	const (
		rounds         = 3
		speedTarget    = 15
		accuracyTarget = 0.82
		memoryTargetMB = 200
	)
	gaggle := side[searchRun]{"Gaggle", func(seed int) (searchRun, error) {
		registry := filepath.Join(b.dir, fmt.Sprint("registry", seed))
		return b.runSearch(b.gaggle("tune", "--data", peers.FashionMNIST, "--model-dir", registry,
			"--day", "0", "--from-scratch", "--seed", fmt.Sprint(seed)))
	}}
	ray := side[searchRun]{"Ray Tune", func(seed int) (searchRun, error) {
		return b.runSearch(b.peer("ray", "tune_ray.py", fmt.Sprint(seed)))
	}}
	readings, err := alternate("Day-0 search", b.rounds(rounds), gaggle, ray)
	if err != nil {
		return err
	}
	ours, peer := readings[0], readings[1]

	seconds := func(runs []searchRun) float64 {
		return median(column(runs, func(s searchRun) float64 { return s.seconds }))
	}
	accuracy := func(runs []searchRun) float64 {
		return median(column(runs, func(s searchRun) float64 { return s.accuracy }))
	}
	peakMB := slices.Max(column(ours, func(s searchRun) float64 { return s.peakMB }))

	b.report.add(timeRow("Day-0 search, seconds (Ray Tune)", seconds(ours), seconds(peer)).ratioAtLeast(speedTarget))
	b.report.add(pairRow("  its accuracy", accuracy(ours), accuracy(peer)).atLeast(accuracyTarget))
	b.report.add(soloRow("  its peak memory, MB", peakMB).below(memoryTargetMB))
	return nil
}

func (b *bench) runSearch(c command) (searchRun, error) {
	r, err := b.run(c)
	if err != nil {
		return searchRun{}, err
	}
	epochs, err := r.number("epochs")
	if err != nil {
		return searchRun{}, err
	}
	accuracy, err := r.number("accuracy")
	if err != nil {
		return searchRun{}, err
	}
	return searchRun{seconds: r.seconds, epochs: epochs, accuracy: accuracy, peakMB: r.peakMB}, nil
}
