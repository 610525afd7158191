package serve

import (
	"math/bits"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gaggle-ml/gaggle/models"
)

// recent counts the latencies of the current second, in eight steps for each doubling.
type recent [8 * 64]atomic.Uint32

func (r *recent) add(took time.Duration) {
	shift := max(bits.Len64(uint64(took))-4, 0)
	r[8*shift+int(took>>shift)].Add(1)
}

// A second is a point of the page's charts.
type second struct {
	Time int64   `json:"time"`
	Rate float64 `json:"rate"`
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
}

// tick ends a second, which may have been longer.
func (m *meters) tick(now time.Time, length time.Duration) {
	const kept = 120
	var counts [len(recent{})]int
	total, below, s := 0, 0, second{Time: now.Unix()}
	for i := range counts {
		counts[i] = int(m.recent[i].Swap(0))
		total += counts[i]
	}
	for i, count := range counts {
		shift := max(i/8-1, 0)
		middle := (float64(i-8*shift) + 0.5) * float64(uint64(1)<<shift) / 1e9
		if count > 0 && 2*below < total {
			s.P50 = middle
		}
		if count > 0 && 100*below < 99*total {
			s.P99 = middle
		}
		below += count
	}
	s.Rate = float64(total) / length.Seconds()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = append(slices.Delete(m.history, 0, max(len(m.history)+1-kept, 0)), s)
}

// A storedVersion is what the page shows of a version.
type storedVersion struct {
	Version   int            `json:"version"`
	Accuracy  *float64       `json:"accuracy"`
	Day       *int           `json:"day"`
	Published time.Time      `json:"published,omitzero"`
	Config    map[string]any `json:"config,omitempty"`
	Error     string         `json:"error,omitempty"`
}

// versions reads the description of each version once, since a version never changes.
func (s *Server) versions(f *follower) []storedVersion {
	numbers, _ := s.registry.Versions(f.name) // the watcher reports a registry that cannot be read
	f.listing.Lock()
	defer f.listing.Unlock()
	all := []storedVersion{}
	for _, number := range numbers {
		i, found := slices.BinarySearchFunc(f.listed, number, func(v storedVersion, number int) int { return v.Version - number })
		if found && f.listed[i].Error == "" {
			all = append(all, f.listed[i])
			continue
		}
		info, err := models.ReadInfo(s.registry.Path(f.name, number))
		v := storedVersion{Version: number, Day: info.Day, Published: info.Published, Config: info.Config}
		if accuracy, ok := info.Metrics["accuracy"]; ok {
			v.Accuracy = &accuracy
		}
		if err != nil {
			v.Error = err.Error()
		}
		all = append(all, v)
	}
	f.listed = all
	return all
}

// status is all that the page shows.
func (s *Server) status(w http.ResponseWriter, _ *http.Request) {
	all := []map[string]any{}
	for _, f := range s.all() {
		d, _ := f.describe()
		f.meters.mu.Lock()
		m := map[string]any{"name": f.name, "version": d.Version, "history": append([]second{}, f.meters.history...)}
		f.meters.mu.Unlock()
		m["requests"], m["failures"], m["queued"], m["versions"] = f.meters.total.Load(), f.meters.failures.Load(), f.rows.Load(), s.versions(f)
		if d.Info != nil {
			m["architecture"], m["classes"], m["input"] = d.Architecture.Name, d.Architecture.Classes, d.Input
		}
		if d.Problem != "" {
			m["problem"] = d.Problem
		}
		all = append(all, m)
	}
	_, pattern := s.mux.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: dashboardPath}})
	reply(w, map[string]any{"models": all, "dashboard": strings.HasSuffix(pattern, dashboardPath)})
}

const dashboardPath = "/_/dashboard/"
