package serve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/registry"
)

// An endpoint is the state of one name.
type endpoint struct {
	live *version // nil until one has loaded

	// If the registry's live version is not the one being served, these say why.
	problem error
	failed  int // the version
	retry   time.Time
}

func (s *Server) watch(ctx context.Context, poll time.Duration) {
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.refresh()
		}
	}
}

// refresh never stops serving a name, even if the registry has vanished: it may be on a flaky network disk.
func (s *Server) refresh() {
	names, _ := s.registry.Names()
	for _, name := range names {
		old := s.endpoints[name]
		e := s.follow(name, old)
		if e == old {
			continue
		}
		s.mu.Lock()
		s.endpoints[name] = e
		s.mu.Unlock()
		if e.live != old.live {
			s.log.Printf("serving %s version %d", name, e.live.number)
			s.watcher.Go(old.live.retire)
		} else if e.problem != nil && fmt.Sprint(e.problem) != fmt.Sprint(old.problem) {
			s.log.Printf("%s: %v", name, e.problem)
		}
	}
}

// follow returns what an endpoint should become.
func (s *Server) follow(name string, e endpoint) endpoint {
	number, err := s.registry.Live(name)
	switch {
	case errors.Is(err, registry.ErrNoLive): // as in the middle of the first Publish
		return e
	case err != nil:
		return endpoint{live: e.live, problem: err}
	case e.live != nil && e.live.is(number, s.registry.Path(name, number)):
		return endpoint{live: e.live}
	case number == e.failed && time.Now().Before(e.retry):
		return e
	}
	v, err := load(s.registry.Path(name, number), number)
	if err != nil {
		problem := fmt.Errorf("version %d cannot be loaded: %w", number, err)
		return endpoint{live: e.live, problem: problem, failed: number, retry: time.Now().Add(time.Second)}
	}
	return endpoint{live: v}
}
