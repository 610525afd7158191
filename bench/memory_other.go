//go:build !linux

package main

import (
	"math"
	"os"
)

// peakBytes is measured only on Linux, where the peers run.
func peakBytes(*os.ProcessState) float64 { return math.NaN() }
