// Package serve answers requests for models over HTTP, and switches to a new version without failing a request.
//
// A [Server] follows the live models of a registry:
//
//	POST /NAME     {"images": [N][channels][height][width] normalised floats}, an image file, or a form of them
//	               → {"result": [class, …], "labels": […], "probabilities": […], "version": V}
//	GET  /NAME     the live version and its description
//	     /v2/…     the Open Inference Protocol, with binary tensors
//	GET  /metrics  for Prometheus
//	GET  /         a page for people
//
// A [Handler] answers in the same way for one model that the program holds. An error is {"error": "…"}.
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

	"github.com/gaggle-ml/gaggle/registry"
)

// A Server is an [http.Handler] for a registry. It only reads the registry, so any number may share one.
type Server struct {
	*shared
	registry registry.Registry
	mux      *http.ServeMux
	stop     context.CancelFunc
	watchers sync.WaitGroup

	followers atomic.Pointer[map[string]*follower] // the watcher replaces the map, and never changes it
}

// New loads the live models, and watches for changes until Close. The registry's folder must exist, and may be
// empty. A version that cannot be loaded is logged and changes nothing; with no other, its name answers 503.
func New(r registry.Registry, c Config) (*Server, error) {
	if _, err := os.ReadDir(r.Dir); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{shared: newShared(c), registry: r, mux: http.NewServeMux(), stop: stop}
	s.followers.Store(&map[string]*follower{})
	s.route()
	s.refresh()
	poll := s.Poll
	s.watchers.Go(func() { every(ctx, poll, func(time.Duration) { s.refresh() }) })
	s.watchers.Go(func() {
		every(ctx, time.Second, func(length time.Duration) {
			for _, f := range s.all() {
				f.meters.tick(time.Now(), length)
			}
		})
	})
	return s, nil
}

func every(ctx context.Context, period time.Duration, do func(since time.Duration)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			since := time.Since(last)
			last = last.Add(since)
			do(since)
		}
	}
}

// all returns the followers in order of name.
func (s *Server) all() []*follower {
	return slices.SortedFunc(maps.Values(*s.followers.Load()), func(a, b *follower) int { return strings.Compare(a.name, b.name) })
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f, d := s.shortcut(r); f == nil {
		s.mux.ServeHTTP(w, r)
	} else if s.admits(w, r) {
		f.predict(w, r, d)
	}
}

// shortcut finds the model of a request for predictions, if its path has the usual form. The mux would, more slowly.
func (s *Server) shortcut(r *http.Request) (*follower, dialect) {
	if r.Method != http.MethodPost {
		return nil, nil
	}
	if rest, ok := strings.CutPrefix(r.URL.Path, "/v2/models/"); ok && strings.HasSuffix(rest, "/infer") {
		return (*s.followers.Load())[strings.TrimSuffix(rest, "/infer")], v2{}
	}
	return (*s.followers.Load())[strings.TrimPrefix(r.URL.Path, "/")], plain{}
}

// Handle adds a route of the program's own, as [http.ServeMux.Handle] does. The token guards it too.
// No model's name can begin with an underscore.
func (s *Server) Handle(pattern string, h http.Handler) {
	s.mux.Handle(pattern, s.guarded(h.ServeHTTP))
}

// Serve answers on a listener until ctx is done, and then lets the requests in flight finish.
// A client has 10 seconds to send up to 64 KiB of headers, and the Timeout for the whole request.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	const slack = 30 * time.Second // for the last computation, and to write the reply
	server := &http.Server{
		Handler: s, ErrorLog: s.logger(), TLSConfig: s.TLS.Clone(), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: min(10*time.Second, s.timeout()), ReadTimeout: s.timeout(), WriteTimeout: s.timeout() + slack, IdleTimeout: 5 * time.Minute,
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
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout()+slack)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(errors.New("requests were still in flight long after their deadlines"), server.Close())
	}
	return nil
}

// Close stops watching, and frees each model once its requests have been answered.
func (s *Server) Close() {
	s.stop()
	s.watchers.Wait()
	for _, f := range s.all() {
		f.Close()
	}
}
