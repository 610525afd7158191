package serve

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/registry"
)

const (
	defaultRemotePoll = 10 * time.Second

	// startWait is how long a server with a cached copy waits to learn whether that is still right.
	startWait = 3 * time.Second
)

// Follow is like [New], for a registry that [registry.Registry.Push] wrote, at an s3://, gs:// or HTTP(S) URL.
// For the first two, the program must import package objectstore. The context covers only the start.
//
// The server answers from a [registry.Mirror], so an outage fails no request, even after a restart. It is reported in
// the log, the metrics and each model's problem. Follow itself fails only if there is no model to serve.
func Follow(ctx context.Context, url string, c Config) (*Server, error) {
	mirror, err := registry.NewMirror(url)
	if err != nil {
		return nil, err
	}
	period := c.Poll
	if period <= 0 {
		period = defaultRemotePoll
	}
	local := mirror.Registry()
	var impatient <-chan time.Time
	if hasLive(local) {
		impatient = time.After(startWait)
	}

	s, running := newServer(c)
	s.upstream = &upstream{mirror: mirror}
	first := make(chan struct{})
	s.background.Go(func() {
		running := poll.WithNotice(running, func(line string) { s.logger().Print(line) })
		s.sync(running)
		close(first)
		every(running, period, func(time.Duration) { s.sync(running) })
	})

	select {
	case <-first:
	case <-impatient:
	case <-ctx.Done():
		s.Close()
		return nil, context.Cause(ctx)
	}
	if err := s.upstream.anyProblem(); err != nil && !hasLive(local) {
		s.Close()
		return nil, err
	}
	s.watch(running, local, min(period, defaultPoll))
	return s, nil
}

// hasLive reports whether any name of a registry has a live version.
func hasLive(r registry.Registry) bool {
	names, _ := r.Names()
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := r.Live(name)
		return err == nil
	})
}

// An upstream is the remote registry that a server follows, and how its last sync went.
// The methods of a nil one report no problem.
type upstream struct {
	mirror *registry.Mirror

	mu    sync.Mutex
	err   error            // why the registry cannot be read
	stale map[string]error // by name, why the live version cannot be fetched
}

// sync brings the mirror up to date. The watcher then serves what is new, and reports any problem.
func (s *Server) sync(ctx context.Context) {
	u := s.upstream
	var stale map[string]error
	var err error
	func() {
		defer catchPanic(&err, s.logger())
		stale, err = u.mirror.Sync(ctx)
	}()
	if ctx.Err() != nil {
		return
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case errors.Is(err, remote.ErrOutage) && errors.Is(u.err, remote.ErrOutage):
		// The wording varies from try to try, and the log would repeat each.
	case err != nil:
		u.err = err
	default:
		if u.err != nil {
			s.logger().Print("the registry can be read again")
		}
		u.err, u.stale = nil, stale
	}
}

// problem returns why the mirror of a name may be out of date, or nil.
func (u *upstream) problem(name string) error {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err != nil {
		return u.err
	}
	return u.stale[name]
}

// staleNames returns the names whose live versions cannot be fetched, in order. The mirror may lack them altogether.
func (u *upstream) staleNames() []string {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Sorted(maps.Keys(u.stale))
}

// anyProblem returns the registry's problem, or else that of the first name that has one.
func (u *upstream) anyProblem() error {
	if names := u.staleNames(); len(names) > 0 {
		return u.problem(names[0])
	}
	return u.problem("")
}
