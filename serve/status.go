package serve

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// serveStatus answers GET /_/status, which has all that the server's page shows.
func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request) {
	all := []map[string]any{}
	for _, f := range s.sortedFollowers() {
		all = append(all, s.modelStatus(f))
	}
	writeOK(w, map[string]any{"models": all, "dashboard": s.hasDashboard()})
}

// modelStatus returns what the page shows of one model.
func (s *Server) modelStatus(f *follower) map[string]any {
	d, _ := f.describe() // if no version is live, d.Problem says why
	status := map[string]any{
		"name":     f.name,
		"version":  d.Version,
		"history":  f.metrics.history.snapshot(),
		"requests": f.metrics.total.Load(),
		"failures": f.metrics.failures.Load(),
		"queued":   f.queuedRows.Load(),
		"versions": f.stored.list(s.registry, f.name),
	}
	if d.Info != nil {
		status["architecture"] = d.Architecture.Name
		status["precision"] = d.Precision.String()
		status["kind"] = d.Kind.String()
		status["classes"] = d.ClassCount()
		status["input"] = d.Input
		status["inputs"] = d.Inputs
		status["outputs"] = d.Outputs
	}
	if d.Problem != "" {
		status["problem"] = d.Problem
	}
	return status
}

// hasDashboard reports whether the program has mounted a dashboard with [Server.Handle], for the page to link to.
func (s *Server) hasDashboard() bool {
	const path = "/_/dashboard/"
	_, pattern := s.mux.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
	return strings.HasSuffix(pattern, path)
}

// A storedVersion is what the page shows of a version in the registry.
type storedVersion struct {
	Version   int            `json:"version"`
	Accuracy  *float64       `json:"accuracy"`
	Day       *int           `json:"day"`
	Published time.Time      `json:"published,omitzero"`
	Config    map[string]any `json:"config,omitempty"`
	Error     string         `json:"error,omitempty"` // why its description cannot be read
}

func describeVersion(number int, info *models.Info) storedVersion {
	v := storedVersion{Version: number, Day: info.Day, Published: info.Published, Config: info.Config}
	if accuracy, ok := info.Metrics["accuracy"]; ok {
		v.Accuracy = &accuracy
	}
	return v
}

func readStoredVersion(r *registry.Registry, name string, number int) storedVersion {
	info, err := models.ReadInfo(r.Path(name, number))
	v := describeVersion(number, &info)
	if err != nil {
		v.Error = err.Error()
	}
	return v
}

// A versionCache holds the descriptions of one name's stored versions, which the page asks for every second.
// A version never changes, so it is read again only if reading it failed.
type versionCache struct {
	mu       sync.Mutex
	versions []storedVersion // in order of number; replaced, never modified
}

// list returns the versions that the registry has now, oldest first. Without a registry they never change.
func (c *versionCache) list(r *registry.Registry, name string) []storedVersion {
	if r == nil {
		return c.versions
	}
	numbers, _ := r.Versions(name) // a folder that cannot be read is shown as having none

	c.mu.Lock()
	defer c.mu.Unlock()
	versions := []storedVersion{}
	for _, number := range numbers {
		i, cached := slices.BinarySearchFunc(c.versions, number, func(v storedVersion, number int) int {
			return cmp.Compare(v.Version, number)
		})
		if cached && c.versions[i].Error == "" {
			versions = append(versions, c.versions[i])
		} else {
			versions = append(versions, readStoredVersion(r, name, number))
		}
	}
	c.versions = versions
	return versions
}

// clear makes the next list read every version again.
func (c *versionCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.versions = nil
}
