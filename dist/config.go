package dist

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

const (
	defaultTimeout = 10 * time.Minute
	maxSize        = 1 << 16
)

// A Config says how to join a group. What it leaves out comes from the launcher's environment.
type Config struct {
	// Rank and Size place this process in the group. They count only if Size is set.
	// A group of as many ranks as the launcher started is taken to be its job, and has that job's
	// name and meeting point. A group of another size has neither.
	Rank, Size int

	// Store is where the ranks meet. The default is a TCP store at MASTER_ADDR and MASTER_PORT,
	// which rank 0 serves unless the launcher does. Slurm, and mpirun on one host, need neither variable.
	// Join is done with the store when it returns.
	Store store.Store

	// Job keeps apart the groups that meet at one store. The default is GAGGLE_JOB,
	// or else the launcher's name for the job.
	Job string

	// Addr is the address at which other hosts can reach this one. The default is GAGGLE_ADDR,
	// or else the address from which it reached a TCP store, or else loopback.
	Addr string

	// Timeout bounds each wait for other ranks in which nothing moves.
	// The default is GAGGLE_TIMEOUT, or else ten minutes.
	Timeout time.Duration

	// Algorithm is that of every all-reduce. All ranks must choose the same.
	Algorithm Algorithm
}

// settings is a Config with nothing left to the environment.
type settings struct {
	transport.Config
	algorithm Algorithm
	addr      string // as Config.Addr
	oneHost   bool   // all ranks are known to be on this host, so they need listen only on loopback
	lateHint  string // the launcher's

	store store.Store // the caller's own, or nil

	// Without the caller's store, the ranks meet at one that rank 0 or the launcher serves.
	storeAddr      string
	launcherServes bool
}

// resolve fills in what c leaves out from env, and checks the result.
func (c Config) resolve(env environment) (settings, error) {
	s := settings{
		Config: transport.Config{
			Rank:    c.Rank,
			Size:    c.Size,
			Timeout: c.Timeout,
			Job:     cmp.Or(c.Job, env("GAGGLE_JOB")),
			Token:   env("GAGGLE_TOKEN"),
		},
		algorithm: c.Algorithm,
		addr:      cmp.Or(c.Addr, env("GAGGLE_ADDR")),
		store:     c.Store,
	}

	l := env.launcher()
	if s.Size == 0 {
		if err := s.readRankAndSize(env, l); err != nil {
			return s, err
		}
	}
	if launched, _ := env.number(l.sizeVar, ""); launched == s.Size {
		s.readJob(env, l)
		s.lateHint = l.lateHint
	} else {
		l = launcher{} // the group is not its job, and other launchers may have started the other ranks
	}

	if err := s.readTransport(env); err != nil {
		return s, err
	}
	if err := s.readTimeout(env); err != nil {
		return s, err
	}
	if err := s.check(); err != nil {
		return s, err
	}
	if s.Size > 1 && s.store == nil {
		if err := s.chooseStoreAddr(env, l); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *settings) readTransport(env environment) error {
	name := env("GAGGLE_TRANSPORT")
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "auto":
	case "tcp":
		s.TCPOnly = true
	default:
		return fmt.Errorf("GAGGLE_TRANSPORT: expected auto or tcp, found %q", name)
	}
	return nil
}

// readTimeout sets the timeout, unless the caller has.
func (s *settings) readTimeout(env environment) error {
	if s.Timeout != 0 {
		return nil
	}
	text := env("GAGGLE_TIMEOUT")
	if text == "" {
		s.Timeout = defaultTimeout
		return nil
	}

	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s" // a bare number is in seconds
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return fmt.Errorf("GAGGLE_TIMEOUT: expected a positive duration such as 30s, found %q", text)
	}
	s.Timeout = timeout
	return nil
}

func (s *settings) check() error {
	switch {
	case s.Timeout < 0:
		return fmt.Errorf("expected a positive timeout, found %v", s.Timeout)
	case s.Size < 1 || s.Size > maxSize:
		return fmt.Errorf("expected 1 to %d ranks, found %d", maxSize, s.Size)
	case s.Rank < 0 || s.Rank >= s.Size:
		return fmt.Errorf("expected a rank from 0 to %d, found %d", s.Size-1, s.Rank)
	case s.algorithm > Halving:
		return fmt.Errorf("there is no %v", s.algorithm)
	}
	return nil
}
