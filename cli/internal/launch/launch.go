// Package launch starts the ranks of a job on this host, watches over them, and leaves nothing running.
package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"

	"github.com/gaggle-ml/gaggle/dist/store"
)

// A Config describes a job.
type Config struct {
	Ranks    int
	Restarts int // how many times to start all ranks again after a failure
	Command  []string
	// Stdout gets the ranks' whole lines unchanged, and Stderr gets them after "[rank N] ".
	// Nil discards them.
	Stdout, Stderr io.Writer
}

// Run runs a job to its end, and passes on to the ranks the signals that this process gets meanwhile.
// The end of ctx is passed on as SIGTERM. If a rank fails, the error is a [*Failure].
func Run(ctx context.Context, c Config) error {
	switch {
	case c.Ranks < 1:
		return fmt.Errorf("expected at least 1 rank, found %d", c.Ranks)
	case c.Restarts < 0:
		return fmt.Errorf("expected 0 or more restarts, found %d", c.Restarts)
	case len(c.Command) == 0:
		return errors.New("no command to run")
	}
	signals := make(chan os.Signal, 8)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	out := &output{stdout: cmp.Or(c.Stdout, io.Discard), stderr: cmp.Or(c.Stderr, io.Discard)}
	for restart := 0; ; restart++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		a := &attempt{Config: c, restart: restart, out: out, signals: signals}
		err := a.run(ctx)
		var failure *Failure
		if !errors.As(err, &failure) || a.stopping || restart == c.Restarts {
			return cmp.Or(err, out.failure())
		}
		out.note(fmt.Sprintf("%v; restarting (%d of %d)", failure, restart+1, c.Restarts))
	}
}

// environment returns what all ranks of an attempt are told. It is what torchrun tells its own,
// so PyTorch programs run too. The launcher holds the store, so no port has to be guessed.
func (a *attempt) environment(server *store.Server, job string) ([]string, error) {
	host, port, err := net.SplitHostPort(server.Addr())
	size := strconv.Itoa(a.Ranks)
	env := append(os.Environ(),
		"WORLD_SIZE="+size, "LOCAL_WORLD_SIZE="+size, "GROUP_RANK=0",
		"MASTER_ADDR="+host, "MASTER_PORT="+port, "TORCHELASTIC_USE_AGENT_STORE=True",
		"TORCHELASTIC_RESTART_COUNT="+strconv.Itoa(a.restart), "TORCHELASTIC_MAX_RESTARTS="+strconv.Itoa(a.Restarts),
		"GAGGLE_JOB="+job, "GAGGLE_TOKEN="+cmp.Or(os.Getenv("GAGGLE_TOKEN"), rand.Text()),
	)
	cores := runtime.GOMAXPROCS(0)        // which respects a container's limit
	own := os.Getenv("GAGGLE_TRIAL_CPUS") // a tuner sets these variables for the whole job, and not for each rank
	if set := os.Getenv("GOMAXPROCS"); set != "" && set != own {
		cores = runtime.NumCPU()
	}
	for _, name := range []string{"GOMAXPROCS", "OMP_NUM_THREADS"} {
		if set := os.Getenv(name); set == "" || set == own {
			env = append(env, name+"="+strconv.Itoa(max(cores/a.Ranks, 1)))
		}
	}
	return env, err
}
