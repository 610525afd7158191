//go:build race

package transport

import "sync/atomic"

var raceClock atomic.Uint64

// raceSync tells the race detector, which cannot see mapped memory, that a packet orders its
// sender before its receiver. Ranks that are goroutines can then rely on a barrier.
func raceSync() { raceClock.Add(1) }
