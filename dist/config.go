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
	addr      string

	store store.Store
	// Without a store, there is one at master.
	master  string
	served  bool // by the launcher
	oneHost bool
}

func (c Config) resolve(env environment) (s settings, err error) {
	s = settings{
		Config: transport.Config{
			Rank: c.Rank, Size: c.Size, Timeout: c.Timeout,
			Job: cmp.Or(c.Job, env("GAGGLE_JOB")), Token: env("GAGGLE_TOKEN"),
		},
		algorithm: c.Algorithm, addr: cmp.Or(c.Addr, env("GAGGLE_ADDR")), store: c.Store,
	}
	l := env.launcher()
	if s.Size == 0 {
		if err := s.askPlace(env, l); err != nil {
			return s, err
		}
	}
	if size, _ := env.number(l.size, ""); size == s.Size {
		s.askJob(env, l)
	} else {
		l = launcher{} // the group is not its job, and other launchers may have started the rest
	}
	switch name := env("GAGGLE_TRANSPORT"); strings.ToLower(strings.TrimSpace(name)) {
	case "", "auto":
	case "tcp":
		s.TCPOnly = true
	default:
		return s, fmt.Errorf("GAGGLE_TRANSPORT: expected auto or tcp, found %q", name)
	}
	if text := env("GAGGLE_TIMEOUT"); s.Timeout == 0 && text != "" {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		if s.Timeout, err = time.ParseDuration(text); err != nil || s.Timeout <= 0 {
			return s, fmt.Errorf("GAGGLE_TIMEOUT: expected a positive duration such as 30s, found %q", text)
		}
	}
	switch s.Timeout = cmp.Or(s.Timeout, defaultTimeout); {
	case s.Timeout < 0:
		return s, fmt.Errorf("expected a positive timeout, found %v", s.Timeout)
	case s.Size < 1 || s.Size > maxSize:
		return s, fmt.Errorf("expected 1 to %d ranks, found %d", maxSize, s.Size)
	case s.Rank < 0 || s.Rank >= s.Size:
		return s, fmt.Errorf("expected a rank from 0 to %d, found %d", s.Size-1, s.Rank)
	case s.algorithm > Halving:
		return s, fmt.Errorf("there is no %v", s.algorithm)
	case s.Size > 1 && s.store == nil:
		err = s.findMaster(env, l)
	}
	return s, err
}
