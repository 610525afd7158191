package main

import (
	"fmt"
	"slices"
	"strings"
)

// A side is Gaggle or a peer in a comparison. T is what one reading of it gives.
type side[T any] struct {
	name    string
	measure func(round int) (T, error) // rounds count from 1
}

// rounds returns how many rounds to run of a comparison that asks for n.
func (b *bench) rounds(n int) int {
	if b.maxRounds > 0 {
		return min(n, b.maxRounds)
	}
	return n
}

// alternate measures each side once in each round, so that drift in the machine's speed falls on all alike.
// It returns the readings by side, and then by round.
func alternate[T any](what string, rounds int, sides ...side[T]) ([][]T, error) {
	readings := make([][]T, len(sides))
	for round := 1; round <= rounds; round++ {
		var line []string
		for i, s := range sides {
			reading, err := s.measure(round)
			if err != nil {
				return nil, err
			}
			readings[i] = append(readings[i], reading)
			line = append(line, fmt.Sprintf("%s %v", s.name, reading))
		}
		progress("%s, round %d: %s", what, round, strings.Join(line, "; "))
	}
	return readings, nil
}

// median needs at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// column returns one figure from each reading.
func column[T any](readings []T, figure func(T) float64) []float64 {
	values := make([]float64, len(readings))
	for i, reading := range readings {
		values[i] = figure(reading)
	}
	return values
}

// A throughput is a reading of a process that works through images.
type throughput struct {
	imagesPerSecond float64
	peakMB          float64
}

func (t throughput) String() string {
	if t.peakMB == 0 { // it was timed within this process
		return fmt.Sprintf("%.1f images/s", t.imagesPerSecond)
	}
	return fmt.Sprintf("%.1f images/s in %.0f MB", t.imagesPerSecond, t.peakMB)
}

// throughputOf returns a side that runs a command, which must print "images_per_s".
func (b *bench) throughputOf(name string, c command) side[throughput] {
	return side[throughput]{name, func(int) (throughput, error) {
		r, err := b.run(c)
		if err != nil {
			return throughput{}, err
		}
		rate, err := r.number("images_per_s")
		return throughput{imagesPerSecond: rate, peakMB: r.peakMB}, err
	}}
}

func medianRate(readings []throughput) float64 {
	return median(column(readings, func(t throughput) float64 { return t.imagesPerSecond }))
}

func peakMemories(readings []throughput) []float64 {
	return column(readings, func(t throughput) float64 { return t.peakMB })
}

// compareRates alternates two sides, and reports their median rates against the least ratio that Gaggle must reach.
func (b *bench) compareRates(what string, rounds int, target float64, ours, peer side[throughput]) error {
	readings, err := alternate(what, b.rounds(rounds), ours, peer)
	if err != nil {
		return err
	}
	label := fmt.Sprintf("%s, images/s (%s)", what, peer.name)
	b.report.add(rateRow(label, medianRate(readings[0]), medianRate(readings[1])).ratioAtLeast(target))
	return nil
}
