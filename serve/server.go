// Package serve answers requests for models over HTTP, and switches to a new version without failing a request.
//
// A [Server] follows the live models of a registry, in a folder ([New]) or at a URL ([Follow]):
//
//	POST /NAME     {"images": [N][channels][height][width] normalised floats}, an image file, or a form of them
//	               → {"result": [class, …], "labels": […], "probabilities": […], "version": V}
//	               or, from a model that is no classifier, {"outputs": {NAME: nested lists, …}, "version": V}
//	GET  /NAME     the live version and its description
//	     /v2/…     the Open Inference Protocol, with binary tensors, for the inputs and outputs of any model
//	GET  /metrics  for Prometheus
//	GET  /         a page for people
//
// [NewSingle] gives those routes to one model that the program holds, and a [Handler] answers for one at any path.
// An error is {"error": "…"}.
package serve

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A Server is an [http.Handler] for a registry. It only reads the registry, so any number may share one.
// [Config] says which of its fields may be set after New.
type Server struct {
	*shared
	registry   *registry.Registry // nil for a single model
	upstream   *upstream          // nil unless the registry is the mirror of a remote one
	mux        *http.ServeMux
	stop       context.CancelFunc // ends the background goroutines
	background sync.WaitGroup
	unreadable bool // the registry's folder was, at the watcher's last look

	// followers has one follower for each name in the registry. The watcher replaces the map and never modifies it,
	// so requests read it without a lock.
	followers atomic.Pointer[map[string]*follower]
}

// New loads the live models, and watches for changes until Close. The registry's folder must exist, and may be
// empty. A version that cannot be loaded is logged and changes nothing; with no other, its name answers 503.
func New(r registry.Registry, c Config) (*Server, error) {
	if _, err := os.ReadDir(r.Dir); err != nil {
		return nil, err
	}

	s, ctx := newServer(c)
	s.watch(ctx, r, s.Poll)
	return s, nil
}

// watch loads a registry's live models, and looks for changes once a period until ctx is done.
func (s *Server) watch(ctx context.Context, r registry.Registry, period time.Duration) {
	s.registry = &r
	s.refresh()
	s.background.Go(func() {
		every(ctx, period, func(time.Duration) { s.refresh() })
	})
}

// NewSingle returns a server that has no registry, and answers on all its routes with a copy of one model,
// as version 1 of a name. Close it to end its threads.
func NewSingle(name string, m *models.Model, c Config) (*Server, error) {
	if err := registry.CheckName(name); err != nil {
		return nil, err
	}
	s, _ := newServer(c)
	f := &follower{Handler: s.newHandler(name)}
	if err := f.Swap(m); err != nil {
		s.Close()
		return nil, err
	}
	f.stored.versions = []storedVersion{describeVersion(1, &f.live.model.Info)}
	s.followers.Store(&map[string]*follower{name: f})
	return s, nil
}

// newServer returns a server that has no models yet, and a context that ends when it is closed.
func newServer(c Config) (*Server, context.Context) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{shared: newShared(c), mux: http.NewServeMux(), stop: stop}
	s.followers.Store(&map[string]*follower{})
	s.allMetrics.registry.MustRegister(answersCollector{s})
	s.addRoutes()
	s.background.Go(func() {
		every(ctx, time.Second, s.historyRecorder())
	})
	return s, ctx
}

// every calls do once a period until ctx is done, with the time that has really passed since the call before.
func every(ctx context.Context, period time.Duration, do func(elapsed time.Duration)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	last := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			now := time.Now()
			do(now.Sub(last))
			last = now
		}
	}
}

// follower returns the follower of a name, or nil.
func (s *Server) follower(name string) *follower { return (*s.followers.Load())[name] }

// sortedFollowers returns the followers in order of name.
func (s *Server) sortedFollowers() []*follower {
	return slices.SortedFunc(maps.Values(*s.followers.Load()), func(a, b *follower) int {
		return strings.Compare(a.name, b.name)
	})
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.answerCORS(w, r) {
		return
	}
	if err := s.checkSource(r); err != nil {
		s.refuse(w, r, err)
		return
	}

	f, p := s.matchPrediction(r)
	if f == nil {
		s.mux.ServeHTTP(w, r)
		return
	}
	if err := s.checkToken(r); err != nil {
		s.refuse(w, r, err)
		return
	}
	f.predict(w, r, p)
}

// matchPrediction routes POST /NAME and POST /v2/models/NAME/infer, which are nearly all of the traffic, faster than
// the mux would. For any other request, or an unknown name, the follower is nil.
func (s *Server) matchPrediction(r *http.Request) (*follower, protocol) {
	if r.Method != http.MethodPost {
		return nil, nil
	}
	if rest, ok := strings.CutPrefix(r.URL.Path, "/v2/models/"); ok {
		if name, ok := strings.CutSuffix(rest, "/infer"); ok {
			return s.follower(name), v2{}
		}
	}
	return s.follower(strings.TrimPrefix(r.URL.Path, "/")), plain{}
}

// Handle adds a route of the program's own, as [http.ServeMux.Handle] does. The token guards it too.
// No model's name can begin with an underscore, so a path that does hides no model.
func (s *Server) Handle(pattern string, h http.Handler) {
	s.mux.Handle(pattern, s.requireToken(h.ServeHTTP))
}

// Serve answers on a listener until ctx is done, and then lets the requests in flight finish.
// A client has 10 seconds to send up to 64 KiB of headers, and the Timeout for the whole request.
// Before connections take all the process's file descriptors, idle ones are closed to make way for new ones.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	return s.serve(ctx, limitConnections(ctx, l, connectionLimit(maxDescriptors())))
}

func (s *Server) serve(ctx context.Context, l *connLimiter) error {
	// A request that starts its last computation just within the timeout still has to finish it and write the reply.
	const slack = 30 * time.Second
	timeout := s.timeout()
	server := &http.Server{
		Handler:           l.takeTurns(s),
		ConnState:         l.track,
		ErrorLog:          s.logger(),
		TLSConfig:         s.TLS.Clone(),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: min(10*time.Second, timeout),
		ReadTimeout:       timeout,
		WriteTimeout:      timeout + slack,
		IdleTimeout:       5 * time.Minute,
	}

	failed := make(chan error, 1)
	go func() {
		if s.TLS != nil {
			failed <- server.ServeTLS(l, "", "")
		} else {
			failed <- server.Serve(l)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout+slack)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		closeErr := server.Close()
		return errors.Join(errors.New("requests were still in flight long after their deadlines"), closeErr)
	}
	return nil
}

// Close stops watching, and frees each model once its requests have been answered.
func (s *Server) Close() {
	s.stop()
	s.background.Wait()
	for _, f := range s.sortedFollowers() {
		f.Close()
	}
}
