// Package serve answers requests for the live models of a registry over HTTP, and switches to a new live version
// without failing a request.
//
//	POST /NAME  {"images": [N][channels][height][width] normalised floats} → {"result": [class, …], "version": V}
//	GET  /NAME  the live version and its description
//	GET  /      the same for every name
//
// An error is {"error": "…"}. A body may take up to 256 MiB, and hold up to 16,777,216 numbers.
package serve

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/registry"
)

// Config says how to serve.
type Config struct {
	Poll time.Duration // between looks at the registry; 0 means 100 ms
	Log  *log.Logger   // for switches and failures to load; nil means the standard logger
}

// A Server is an [http.Handler] for a registry. It only reads the registry.
type Server struct {
	registry registry.Registry
	log      *log.Logger
	mux      *http.ServeMux
	stop     context.CancelFunc
	watcher  sync.WaitGroup

	mu        sync.RWMutex
	endpoints map[string]endpoint // only the watcher writes it
}

// New loads the live models, and watches for changes until Close. The registry's folder must exist, and may be
// empty. A version that cannot be loaded is logged and changes nothing; with no other, its name answers 503.
func New(r registry.Registry, c Config) (*Server, error) {
	if _, err := os.ReadDir(r.Dir); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{registry: r, log: cmp.Or(c.Log, log.Default()), mux: http.NewServeMux(), stop: stop, endpoints: map[string]endpoint{}}
	s.route()
	s.refresh()
	s.watcher.Go(func() { s.watch(ctx, cmp.Or(max(c.Poll, 0), 100*time.Millisecond)) })
	return s, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Serve answers on a listener until ctx is done. It then gives requests in flight 30 seconds to finish.
// A client has 10 seconds to send its headers, and 2 minutes for the whole request.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: s, ErrorLog: s.log,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 3 * time.Minute, IdleTimeout: 5 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(errors.New("requests were still in flight after 30 seconds"), server.Close())
	}
	return nil
}

// Close stops watching, and frees each model once its requests have been answered.
func (s *Server) Close() {
	s.stop()
	s.watcher.Wait()
	s.mu.Lock()
	endpoints := s.endpoints
	s.endpoints = nil
	s.mu.Unlock()
	for _, e := range endpoints {
		e.live.retire()
	}
}
