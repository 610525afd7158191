package serve

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	historyLength  = 120    // in points, of which there is one a second
	latencyBuckets = 8 * 64 // eight for each doubling of a number of nanoseconds
)

// A history is a model's recent rate and latency of successful requests, for the charts on the server's page.
type history struct {
	counts [latencyBuckets]atomic.Uint32 // a histogram of the latencies in the current interval

	mu     sync.Mutex
	points []historyPoint // oldest first
}

// A historyPoint sums up one interval, of about a second.
type historyPoint struct {
	Time int64   `json:"time"` // its end, in Unix seconds
	Rate float64 `json:"rate"` // requests a second
	P50  float64 `json:"p50"`  // latency in seconds
	P99  float64 `json:"p99"`
}

// latencyBucket returns the bucket of a latency, which its size and its four leading bits decide.
func latencyBucket(latency time.Duration) int {
	shift := max(bits.Len64(uint64(latency))-4, 0)
	return 8*shift + int(latency>>shift)
}

// bucketMidpoint returns the latency in the middle of a bucket, in seconds.
func bucketMidpoint(bucket int) float64 {
	shift := max(bucket/8-1, 0)
	leadingBits := bucket - 8*shift
	return (float64(leadingBits) + 0.5) * float64(uint64(1)<<shift) / 1e9
}

// add counts a request in the current interval.
func (h *history) add(latency time.Duration) { h.counts[latencyBucket(latency)].Add(1) }

// endInterval turns the requests since the last call into a point, and drops the oldest point if there are too many.
func (h *history) endInterval(now time.Time, elapsed time.Duration) {
	var counts [latencyBuckets]int
	total := 0
	for i := range counts {
		counts[i] = int(h.counts[i].Swap(0))
		total += counts[i]
	}

	// A percentile is in the last non-empty bucket that has less than that share of the requests below it.
	point := historyPoint{Time: now.Unix(), Rate: float64(total) / elapsed.Seconds()}
	below := 0
	for bucket, count := range counts {
		if count == 0 {
			continue
		}
		if 2*below < total {
			point.P50 = bucketMidpoint(bucket)
		}
		if 100*below < 99*total {
			point.P99 = bucketMidpoint(bucket)
		}
		below += count
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.points) == historyLength {
		h.points = slices.Delete(h.points, 0, 1)
	}
	h.points = append(h.points, point)
}

// snapshot returns a copy of the points. It is never nil, so that it encodes as a JSON list.
func (h *history) snapshot() []historyPoint {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]historyPoint{}, h.points...)
}
