package dist

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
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
	Rank, Size int

	// Store is where the ranks meet. The default is a TCP store at MASTER_ADDR and MASTER_PORT,
	// which rank 0 serves unless the launcher does. Join is done with the store when it returns.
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

// A launcher is a program that starts ranks, known by the variables that it sets for them.
type launcher struct {
	rank, size, localSize string
	job                   string
}

// launchers is in order of preference: they nest, and the innermost is right.
var launchers = []launcher{
	// gaggle run, torchrun, and ranks started by hand.
	{rank: "RANK", size: "WORLD_SIZE", localSize: "LOCAL_WORLD_SIZE", job: "TORCHELASTIC_RUN_ID"},
}

// settings is a Config with nothing left to the environment.
type settings struct {
	transport.Config
	algorithm Algorithm
	addr      string

	store store.Store
	// Without a store, there is one at master.
	master, port string
	served       bool // by the launcher
	oneHost      bool
}

func (c Config) resolve(getenv func(string) string) (s settings, err error) {
	s = settings{
		Config: transport.Config{
			Rank: c.Rank, Size: c.Size, Timeout: c.Timeout,
			Job: cmp.Or(c.Job, getenv("GAGGLE_JOB")), Token: getenv("GAGGLE_TOKEN"),
		},
		algorithm: c.Algorithm, addr: cmp.Or(c.Addr, getenv("GAGGLE_ADDR")), store: c.Store,
	}
	if s.Size == 0 {
		if err := s.askLauncher(getenv); err != nil {
			return s, err
		}
	}
	switch name := getenv("GAGGLE_TRANSPORT"); name {
	case "", "auto":
	case "tcp":
		s.TCPOnly = true
	default:
		return s, fmt.Errorf("GAGGLE_TRANSPORT: expected auto or tcp, found %q", name)
	}
	if text := getenv("GAGGLE_TIMEOUT"); s.Timeout == 0 && text != "" {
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
	case s.algorithm > Ring:
		return s, fmt.Errorf("there is no %v", s.algorithm)
	case s.Size > 1 && s.store == nil:
		err = s.findMaster(getenv)
	}
	return s, err
}

func (s *settings) askLauncher(getenv func(string) string) (err error) {
	for _, l := range launchers {
		if getenv(l.rank) == "" && cmp.Or(getenv(l.size), "1") == "1" {
			continue
		}
		if s.Rank, err = number(getenv, l.rank, "this process's rank"); err != nil {
			return err
		}
		s.Size, err = number(getenv, l.size, "the number of ranks")
		s.Job, s.oneHost = cmp.Or(s.Job, getenv(l.job)), getenv(l.localSize) == getenv(l.size)
		return err
	}
	s.Size = 1
	return nil
}

func (s *settings) findMaster(getenv func(string) string) error {
	s.master, s.served = getenv("MASTER_ADDR"), getenv("TORCHELASTIC_USE_AGENT_STORE") == "True"
	if s.oneHost && !s.served {
		s.master = "127.0.0.1"
	}
	if s.master == "" {
		return fmt.Errorf("set MASTER_ADDR to the host of rank 0, where the %d ranks meet", s.Size)
	}
	port, err := number(getenv, "MASTER_PORT", "a free port on the host of rank 0")
	if err == nil && (port < 1 || port > 65535) {
		err = fmt.Errorf("MASTER_PORT: expected 1 to 65535, found %d", port)
	}
	s.port = strconv.Itoa(port)
	// A host's own name may resolve to loopback, so only these prove that no other host is coming.
	s.oneHost = s.oneHost || s.master == "localhost" || net.ParseIP(s.master).IsLoopback()
	return err
}

func number(getenv func(string) string, name, meaning string) (int, error) {
	text := getenv(name)
	if text == "" {
		return 0, fmt.Errorf("set %s to %s", name, meaning)
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%s: expected %s, found %q", name, meaning, text)
	}
	return n, nil
}
