package serve

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A follower is a Handler that a Server keeps at the live version of one name in the registry.
//
// Only the watcher, which is the goroutine that calls refresh, sets its version. So the watcher may read the Handler's
// live and problem without the lock.
type follower struct {
	*Handler
	stored versionCache

	// These belong to the watcher.
	loaded  versionID     // the last live version that loaded
	failed  versionID     // the live version, if it failed to load
	retryAt time.Time     // when to try the failed version again
	backoff time.Duration // the wait that led to retryAt
}

// A versionID identifies a stored version. The number alone does not, since a registry may be deleted and made anew.
type versionID struct {
	number  int
	modTime int64 // of its folder, in Unix nanoseconds
}

// These bound the wait before a version that failed is tried again. Each try reads all its weights.
const (
	minBackoff = time.Second
	maxBackoff = 15 * time.Second
)

// refresh brings every name up to date with the registry. It never stops serving a name, even if the name or the whole
// registry has vanished: that may be on a flaky network disk. It reports what is missing.
func (s *Server) refresh() {
	names, registryErr := s.registry.Names()
	if registryErr != nil {
		registryErr = fmt.Errorf("the registry cannot be read: %w", registryErr)
		if !s.unreadable && len(*s.followers.Load()) == 0 { // otherwise each model reports it
			s.logger().Print(registryErr)
		}
	}
	s.unreadable = registryErr != nil

	for _, f := range s.sortedFollowers() {
		number, err := s.registry.Live(f.name)
		if errors.Is(err, registry.ErrNoLive) {
			missing := fmt.Errorf("%s is missing, or has no live version", filepath.Join(s.registry.Dir, f.name))
			err = cmp.Or(s.upstream.problem(f.name), registryErr, missing)
		}
		s.follow(f, number, err)
	}

	for _, name := range append(names, s.upstream.staleNames()...) {
		if s.follower(name) != nil {
			continue
		}
		number, err := s.registry.Live(name)
		if errors.Is(err, registry.ErrNoLive) {
			err = s.upstream.problem(name)
			if err == nil { // as in the middle of the first Publish
				continue
			}
		}

		// Requests see a new name only once it has a version, or a problem to report.
		f := &follower{Handler: s.newHandler(name)}
		s.follow(f, number, err)
		followers := maps.Clone(*s.followers.Load())
		followers[name] = f
		s.followers.Store(&followers)
	}
}

// follow switches a follower to the live version, given what [registry.Registry.Live] returned for its name.
func (s *Server) follow(f *follower, number int, liveErr error) {
	if liveErr != nil {
		s.update(f, f.live, liveErr)
		return
	}

	// If the folder cannot be examined, go by the number alone.
	want := versionID{number: number, modTime: f.loaded.modTime}
	folder, err := os.Stat(s.registry.Path(f.name, number))
	var missing error
	if err == nil {
		want.modTime = folder.ModTime().UnixNano()
	} else if errors.Is(err, fs.ErrNotExist) {
		missing = fmt.Errorf("%s is missing", s.registry.Path(f.name, number))
	}
	if want == f.loaded {
		f.failed = versionID{} // after a rollback, a version that is promoted again is tried at once
		s.update(f, f.live, missing)
		return
	}
	if want == f.failed && time.Now().Before(f.retryAt) {
		return
	}

	v, err := s.load(f.name, number)
	if err != nil {
		f.recordFailure(want)
		s.update(f, s.fallback(f), fmt.Errorf("version %d cannot be loaded: %w", number, err))
		return
	}
	f.loaded = want
	f.failed = versionID{}
	s.update(f, v, nil)
}

// recordFailure counts a failure to load a version, and schedules the next try with exponential backoff.
func (f *follower) recordFailure(id versionID) {
	f.metrics.loadFailures.Inc()
	if id == f.failed {
		f.backoff = min(2*f.backoff, maxBackoff)
	} else {
		f.failed = id
		f.backoff = minBackoff
	}
	f.retryAt = time.Now().Add(f.backoff)
}

// fallback returns the version to serve while the live one cannot be loaded: the one that is being served, or, on a
// server that has just started, the one that the live version replaced. It returns nil if there is none that loads.
func (s *Server) fallback(f *follower) *version {
	if f.live != nil {
		return f.live
	}
	previous, _ := s.registry.Previous(f.name)
	if previous == 0 {
		return nil
	}
	v, _ := s.load(f.name, previous) // the live version's error is the one to report
	return v
}

// update sets a follower's version and problem, and logs each of them that has changed.
// With no problem of its own, it has any of the remote registry.
func (s *Server) update(f *follower, v *version, problem error) {
	if remoteErr := s.upstream.problem(f.name); remoteErr == nil {
		f.metrics.registryProblem.Set(0)
	} else {
		f.metrics.registryProblem.Set(1)
		problem = cmp.Or(problem, remoteErr)
	}
	if v != f.live {
		s.logger().Printf("serving %s version %d", f.name, v.number)
	}
	if problem == nil {
		f.metrics.loadProblem.Set(0)
	} else {
		f.metrics.loadProblem.Set(1)
		if f.problem == nil || f.problem.Error() != problem.Error() {
			s.logger().Printf("%s: %v", f.name, problem)
		}
	}
	f.setLive(v, problem)
}

// load reads a version from the registry, verifies its checksum, and warms it up.
func (s *Server) load(name string, number int) (_ *version, err error) {
	defer catchPanic(&err, s.logger())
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
