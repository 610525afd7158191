package serve

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/serve/internal/unsure"
)

// shared is what all the handlers of one Server have in common. A lone Handler has its own.
type shared struct {
	Config
	requestBytes atomic.Int64        // the memory that is reserved for requests
	largePixels  *semaphore.Weighted // of the large images that are being decoded
	allMetrics   *serverMetrics
}

func newShared(c Config) *shared {
	return &shared{
		Config:      c.withDefaults(),
		largePixels: semaphore.NewWeighted(maxPixels),
		allMetrics:  newServerMetrics(),
	}
}

// A Handler answers for one model, at whatever path it is mounted: a POST as a [Server] answers POST /NAME,
// and a GET with the model's description. It is safe for concurrent use. [Config] says when its fields may be set.
// Only the [http.Server] can end a body that has stalled, so give that a ReadTimeout.
type Handler struct {
	*shared
	name    string
	metrics *modelMetrics
	unsure  *unsure.Keeper // nil without KeepUnsure

	// The queue counts the requests that have been admitted and not yet answered, whichever version they use.
	queuedRequests atomic.Int64
	queuedRows     atomic.Int64 // their rows
	defaultQueue   atomic.Int64 // the bound on queuedRows if Config.Queue is 0

	// These keep the model to its share of the server.
	ownBytes  atomic.Int64        // its part of requestBytes
	slots     *semaphore.Weighted // for parsing, encoding and small images
	largeTurn *semaphore.Weighted // held by the request that is in line for largePixels

	mu       sync.RWMutex
	live     *version       // nil until one has loaded, and after Close
	problem  error          // why the version that should be live is not; errClosed after Close
	swaps    int            // how many versions have gone live
	retiring sync.WaitGroup // the replaced versions that have not been freed yet
}

// NewHandler returns a handler that answers with a copy of a model, as version 1. Close it to end its threads.
func NewHandler(m *models.Model, c Config) (*Handler, error) {
	h := newShared(c).newHandler(m.Architecture.Name)
	if err := h.Swap(m); err != nil {
		return nil, err
	}
	return h, nil
}

// newHandler returns a handler that has no version yet.
func (s *shared) newHandler(name string) *Handler {
	h := &Handler{
		shared:    s,
		name:      name,
		metrics:   s.allMetrics.forModel(name),
		slots:     semaphore.NewWeighted(int64(cores())),
		largeTurn: semaphore.NewWeighted(1),
	}
	if s.KeepUnsure != "" {
		h.unsure = unsure.New(filepath.Join(s.KeepUnsure, unsure.FolderName(name)), s.logger())
	}
	return h
}

// Swap warms up a copy of a model, and makes it the next version. Requests under way finish on the old one.
// If it fails, nothing changes.
func (h *Handler) Swap(m *models.Model) error {
	copied, err := m.Clone()
	if err != nil {
		return err
	}
	copied.Config = maps.Clone(m.Config)
	copied.Metrics = maps.Clone(m.Metrics)
	copied.Answers = m.Answers

	v, err := newVersion(copied, 0, &h.Config)
	if err != nil {
		return err
	}
	if !h.setLive(v, nil) {
		v.retire()
		return errClosed
	}
	return nil
}

// setLive makes v the live version and records the problem; either may be nil. The version that v replaces is freed
// in the background once its requests are answered. If v's number is 0, it gets the next one.
// After Close, setLive does nothing and reports false.
func (h *Handler) setLive(v *version, problem error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.problem == errClosed {
		return false
	}

	old := h.live
	h.live = v
	h.problem = problem
	if v == old {
		return true
	}
	if old != nil {
		h.retiring.Go(old.retire)
	}
	if v != nil {
		h.swaps++
		v.number = cmp.Or(v.number, h.swaps)
		h.defaultQueue.Store(v.defaultQueue())
		h.metrics.version.Set(float64(v.number))
	}
	return true
}

var errClosed = errors.New("it has been closed")

// Close frees the model once its requests have been answered. Later ones get 503.
func (h *Handler) Close() {
	h.setLive(nil, errClosed)
	h.retiring.Wait()
	if h.unsure != nil {
		h.unsure.Wait()
	}
}

// acquire returns the live version. The caller must call its requests.Done, and until then it is not freed.
func (h *Handler) acquire() (*version, error) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.live == nil {
		return nil, statusf(http.StatusServiceUnavailable, "%s is not ready: %w", h.name, h.problem)
	}
	h.live.requests.Add(1)
	return h.live, nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.answerCORS(w, r) {
		return
	}
	if err := cmp.Or(h.checkSource(r), h.checkToken(r)); err != nil {
		writeError(w, err)
		return
	}
	h.serveMethod(w, r)
}

// serveMethod answers a request that has been let in.
func (h *Handler) serveMethod(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodPost:
		h.predict(w, r, plain{})
	case http.MethodGet, http.MethodHead:
		d, err := h.describe()
		if err != nil {
			writeError(w, err)
			return
		}
		writeOK(w, d)
	default:
		w.Header().Set("Allow", "GET, POST")
		writeError(w, statusf(http.StatusMethodNotAllowed, "expected POST or GET, found %.20s", r.Method))
	}
}

// A description is the reply to GET /NAME.
type description struct {
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
	Input   []int  `json:"input,omitempty"` // the shape of an image
	Inputs  []port `json:"inputs,omitempty"`
	Outputs []port `json:"outputs,omitempty"`
	*models.Info
	Problem string `json:"problem,omitempty"`
}

// describe describes the live version. If there is none, it returns an error, and still fills in Name and Problem.
func (h *Handler) describe() (description, error) {
	d := description{Name: h.name}
	v, err := h.acquire()
	if err == nil {
		defer v.requests.Done()
		info := v.model.Info
		// An entry with no fingerprint is a list of files, which can take megabytes.
		info.Seen = slices.DeleteFunc(slices.Clone(info.Seen), func(s models.Seen) bool { return s.Fingerprint == "" })
		d.Version = v.number
		d.Input = v.imageShape
		d.Inputs = v.inputs
		d.Outputs = v.outputs
		d.Info = &info
	}

	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.problem != nil {
		d.Problem = h.problem.Error()
	}
	return d, err
}
