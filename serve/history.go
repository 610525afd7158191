package serve

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

const (
	historyLength  = 120    // in points, of which there is one a second
	latencyBuckets = 8 * 64 // eight for each doubling of a number of nanoseconds
)

// A history is a model's recent rates of requests, and the latency of those that succeeded, for the server's page.
type history struct {
	counts [latencyBuckets]atomic.Uint32 // a histogram of the latencies in the current interval

	mu     sync.Mutex
	points []historyPoint // oldest first
}

// A historyPoint sums up one interval, of about a second.
type historyPoint struct {
	Time int64   `json:"time"` // its end, in Unix seconds
	Rate float64 `json:"rate"` // successes a second
	percentiles
	Failed map[string]float64 `json:"failed,omitempty"` // the model's failures a second, by status
	Strays map[string]float64 `json:"strays,omitempty"` // likewise, the server's requests that reached no model

	latencies []bucketCount // in order, without the empty ones
}

type bucketCount struct{ bucket, count int }

// percentiles are latencies in seconds, or 0 if there were no requests.
type percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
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

// latencyOf returns the percentiles of all the successes in some intervals, and their number.
func latencyOf(points ...historyPoint) (p percentiles, total int) {
	var counts [latencyBuckets]int
	for _, point := range points {
		for _, b := range point.latencies {
			counts[b.bucket] += b.count
			total += b.count
		}
	}

	// A percentile is in the last non-empty bucket that has less than that share of the requests below it.
	below := 0
	for bucket, count := range counts {
		if count == 0 {
			continue
		}
		if 2*below < total {
			p.P50 = bucketMidpoint(bucket)
		}
		if 100*below < 99*total {
			p.P99 = bucketMidpoint(bucket)
		}
		below += count
	}
	return p, total
}

// add counts a success in the current interval.
func (h *history) add(latency time.Duration) { h.counts[latencyBucket(latency)].Add(1) }

// endInterval completes a point with the successes since the last call, and drops the oldest if there are too many.
func (h *history) endInterval(point historyPoint, elapsed time.Duration) {
	for bucket := range h.counts {
		if count := h.counts[bucket].Swap(0); count > 0 {
			point.latencies = append(point.latencies, bucketCount{bucket, int(count)})
		}
	}
	var total int
	point.percentiles, total = latencyOf(point)
	point.Rate = float64(total) / elapsed.Seconds()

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

// historyRecorder returns a function that adds a point to each model's history.
func (s *Server) historyRecorder() func(elapsed time.Duration) {
	var before requestCounts
	return func(elapsed time.Duration) {
		now := s.allMetrics.requestCounts()
		failures := func(name string) map[string]float64 {
			rates := map[string]float64{}
			for status, count := range now[name] {
				if added := count - before[name][status]; added > 0 && status != "200" {
					rates[status] = added / elapsed.Seconds()
				}
			}
			return rates
		}
		for _, f := range s.sortedFollowers() {
			point := historyPoint{Time: time.Now().Unix(), Failed: failures(f.name), Strays: failures("")}
			f.metrics.history.endInterval(point, elapsed)
		}
		before = now
	}
}

// requestCounts are by model and then by status. Requests that reached no model are under "".
type requestCounts map[string]map[string]float64

// requestCounts reads the metric requests_total, so that the page needs no counts of its own.
func (m *serverMetrics) requestCounts() requestCounts {
	series := make(chan prometheus.Metric)
	go func() {
		m.requests.Collect(series)
		close(series)
	}()
	counts := requestCounts{}
	for s := range series {
		var counter dto.Metric
		_ = s.Write(&counter) // a counter's cannot fail
		labels := map[string]string{}
		for _, label := range counter.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		name := labels["model"]
		if counts[name] == nil {
			counts[name] = map[string]float64{}
		}
		counts[name][labels["code"]] = counter.GetCounter().GetValue()
	}
	return counts
}
