package serve

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A follower keeps a handler at the live version of its name.
type follower struct {
	*Handler

	// These belong to the watcher.
	served, failed stamp
	retry          time.Time
	patience       time.Duration

	listing sync.Mutex
	listed  []storedVersion
}

// A stamp tells versions apart. The number alone does not, if the registry was made anew.
type stamp struct {
	number  int
	changed int64
}

// refresh never stops serving a name, even if the registry has vanished: it may be on a flaky network disk.
func (s *Server) refresh() {
	names, _ := s.registry.Names()
	for _, name := range names {
		number, err := s.registry.Live(name)
		if errors.Is(err, registry.ErrNoLive) { // as in the middle of the first Publish
			continue
		}
		f := (*s.followers.Load())[name]
		if f != nil {
			s.follow(f, number, err)
			continue
		}
		f = &follower{Handler: s.handler(name)}
		s.follow(f, number, err)
		followers := maps.Clone(*s.followers.Load())
		followers[name] = f
		s.followers.Store(&followers)
	}
}

func (s *Server) follow(f *follower, number int, problem error) {
	want, v := stamp{number, f.served.changed}, f.live
	if folder, err := os.Stat(s.registry.Path(f.name, number)); err == nil {
		want.changed = folder.ModTime().UnixNano()
	}
	if problem == nil && want != f.served {
		if want == f.failed && time.Now().Before(f.retry) {
			return
		}
		v, problem = s.change(f, want)
	} else if problem == nil {
		f.failed = stamp{} // after a rollback, a version that is promoted again is tried at once
	}
	if v != f.live {
		s.logger().Printf("serving %s version %d", f.name, v.number)
	}
	if problem == nil {
		f.meters.loadProblem.Set(0)
	} else if f.meters.loadProblem.Set(1); fmt.Sprint(problem) != fmt.Sprint(f.problem) {
		s.logger().Printf("%s: %v", f.name, problem)
	}
	f.set(v, problem)
}

// change returns the version to serve. If the one that is wanted fails, that is the one before, even just after a start.
func (s *Server) change(f *follower, want stamp) (*version, error) {
	v, err := s.load(f.name, want.number)
	if err == nil {
		if want.number <= f.served.number {
			f.listing.Lock()
			f.listed = nil
			f.listing.Unlock()
		}
		f.served, f.failed = want, stamp{}
		return v, nil
	}
	if f.meters.loadFailures.Inc(); want != f.failed {
		f.patience = 0
	}
	f.patience = min(max(2*f.patience, time.Second), 15*time.Second) // each try reads all the weights
	f.failed, f.retry, v = want, time.Now().Add(f.patience), f.live
	if before, _ := s.registry.Previous(f.name); v == nil && before != 0 {
		v, _ = s.load(f.name, before)
	}
	return v, fmt.Errorf("version %d cannot be loaded: %w", want.number, err)
}

// load returns a version that has been verified and warmed up.
func (s *Server) load(name string, number int) (*version, error) {
	dir := s.registry.Path(name, number)
	info, err := models.ReadInfo(dir)
	if err != nil {
		return nil, err
	}
	m, err := models.LoadInto(dir, s.Modules[info.Architecture.Name])
	if err != nil {
		return nil, err
	}
	return newVersion(m, number, &s.Config)
}
