package serve

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/models"
)

// shared is what the models of one server have in common.
type shared struct {
	Config
	buffered atomic.Int64  // the bytes of the bodies in memory
	decoding chan struct{} // bounds the image files in memory
	metrics  *metrics
}

func newShared(c Config) *shared {
	return &shared{Config: c.withDefaults(), decoding: make(chan struct{}, runtime.GOMAXPROCS(0)), metrics: newMetrics()}
}

// admits answers 401 unless the request has any token that is needed.
func (s *shared) admits(w http.ResponseWriter, r *http.Request) bool {
	if s.Token == "" {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && sameToken(strings.TrimSpace(token), s.Token) {
		return true
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	fail(w, statusf(http.StatusUnauthorized, `expected the server's token, as "Authorization: Bearer TOKEN"`))
	return false
}

// sameToken compares digests, so that its time reveals neither how much of a guess is right nor whether its length is.
func sameToken(given, want string) bool {
	var buf [256]byte // so that a token of any usual length is hashed without allocating
	givenSum := sha256.Sum256(append(buf[:0], given...))
	wantSum := sha256.Sum256(append(buf[:0], want...))
	return subtle.ConstantTimeCompare(givenSum[:], wantSum[:]) == 1
}

// A Handler answers for one model, at whatever path it is mounted: a POST as a [Server] answers POST /NAME,
// and a GET with the model's description. It is safe for concurrent use.
// Only the [http.Server] can end a body that has stalled, so give that a ReadTimeout.
type Handler struct {
	*shared
	name   string
	meters *meters

	defaultQueue, rows, waiting atomic.Int64 // the most images that may be admitted by default, those that are, and their requests

	mu       sync.RWMutex
	live     *version // nil until one has loaded
	problem  error    // why the version that should be live is not
	swaps    int
	retiring sync.WaitGroup
}

// NewHandler returns a handler that answers with a copy of a model, as version 1. Close it to end its threads.
func NewHandler(m *models.Model, c Config) (*Handler, error) {
	h := newShared(c).handler(m.Architecture.Name)
	if err := h.Swap(m); err != nil {
		return nil, err
	}
	return h, nil
}

func (s *shared) handler(name string) *Handler {
	return &Handler{shared: s, name: name, meters: s.metrics.of(name)}
}

// Swap warms up a copy of a model, and makes it the next version. Requests under way finish on the old one.
// If it fails, nothing changes.
func (h *Handler) Swap(m *models.Model) error {
	copied, err := m.Clone()
	if err != nil {
		return err
	}
	copied.Config, copied.Metrics = maps.Clone(m.Config), maps.Clone(m.Metrics)
	v, err := newVersion(copied, 0, &h.Config)
	if err == nil && !h.set(v, nil) {
		v.retire()
		return errClosed
	}
	return err
}

// set makes a version live, and retires the one before once its requests are answered. One with no number gets the next.
// It reports false, and does nothing, after Close.
func (h *Handler) set(v *version, problem error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.problem == errClosed {
		return false
	}
	old := h.live
	if h.live, h.problem = v, problem; v == old {
		return true
	}
	if h.retiring.Go(old.retire); v != nil {
		h.swaps++
		v.number = cmp.Or(v.number, h.swaps)
		h.defaultQueue.Store(int64(max(128, 64e6/4/v.rowSize)))
		h.meters.version.Set(float64(v.number))
	}
	return true
}

var errClosed = errors.New("it has been closed")

// Close frees the model once its requests have been answered. Later ones get 503.
func (h *Handler) Close() {
	h.set(nil, errClosed)
	h.retiring.Wait()
}

// acquire returns the live version, which stays usable until its requests are told Done.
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
	switch {
	case !h.admits(w, r):
	case r.Method == http.MethodPost:
		h.predict(w, r, plain{})
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		d, err := h.describe()
		if err != nil {
			fail(w, err)
			return
		}
		reply(w, d)
	default:
		w.Header().Set("Allow", "GET, POST")
		fail(w, statusf(http.StatusMethodNotAllowed, "expected POST or GET, found %.20s", r.Method))
	}
}

type description struct {
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
	Input   []int  `json:"input,omitempty"`
	*models.Info
	Problem string `json:"problem,omitempty"`
}

// describe says what it can, even beside an error.
func (h *Handler) describe() (description, error) {
	d := description{Name: h.name}
	v, err := h.acquire()
	if err == nil {
		defer v.requests.Done()
		info := v.model.Info
		info.Seen = slices.DeleteFunc(slices.Clone(info.Seen), func(s models.Seen) bool { return s.Fingerprint == "" }) // a list of files can take megabytes
		d.Version, d.Input, d.Info = v.number, v.input, &info
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.problem != nil {
		d.Problem = h.problem.Error()
	}
	return d, err
}
