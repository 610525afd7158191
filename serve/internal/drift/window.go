// Package drift compares a classifier's latest answers with those that it gave on its validation rows.
package drift

import (
	"math"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
)

// Size is how many answers a Window holds.
const Size = 1000

// A Window holds the latest answers. It is safe for concurrent use, and adding to it neither waits nor allocates.
type Window struct {
	added atomic.Uint64
	slots [Size]atomic.Uint64 // each is 0, or has 1 + a class in its upper half and a probability in its lower
}

// Add replaces the oldest answer.
func (w *Window) Add(class int, probability float32) {
	slot := w.added.Add(1) % Size
	w.slots[slot].Store(uint64(class+1)<<32 | uint64(math.Float32bits(probability)))
}

// Shares describes the answers in the window, of a model with so many classes.
func (w *Window) Shares(classes int) Shares {
	byClass, byBand := make([]int, classes), make([]int, len(scores.BandEnds))
	rows, sum := 0, 0.0
	for i := range w.slots {
		slot := w.slots[i].Load()
		if slot == 0 {
			continue
		}
		probability := float64(math.Float32frombits(uint32(slot)))
		byClass[slot>>32-1]++
		byBand[scores.Band(probability)]++
		rows++
		sum += probability
	}
	mean := sum / float64(max(rows, 1))
	return Shares{Rows: rows, Classes: sharesOf(byClass), Bands: sharesOf(byBand), Confidence: mean}
}
