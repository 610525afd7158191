// Package launch starts the ranks of a job on this host, watches over them, and leaves nothing running.
// For the last it relies on a [proc.Guard].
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
//
// While it runs, the program must run no other job or trial: see [proc.Guard.AdoptOrphans].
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
		if !signal.Ignored(s) { // one that is ignored, as under nohup, stays so
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	out := &output{stdout: cmp.Or(c.Stdout, io.Discard), stderr: cmp.Or(c.Stderr, io.Discard)}
	runID := rand.Text()
	for restart := 0; ; restart++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		a := &attempt{Config: c, runID: runID, restart: restart, out: out, signals: signals}
		err := a.run(ctx)
		if err == nil {
			return out.writeError()
		}
		failure, rankFailed := errors.AsType[*Failure](err)
		if !rankFailed || a.stopping || restart == c.Restarts {
			return err
		}
		out.printStderr(fmt.Sprintf("%v; restarting (%d of %d)", failure, restart+1, c.Restarts))
	}
}

// environment returns the environment that all ranks of an attempt share, given the address of its store.
// It has torchrun's variables, so PyTorch programs run too. The launcher holds the store, so no port has to be guessed.
func (a *attempt) environment(storeAddr string) ([]string, error) {
	host, port, err := net.SplitHostPort(storeAddr)
	if err != nil {
		return nil, err
	}
	token := os.Getenv("GAGGLE_TOKEN")
	if token == "" {
		token = rand.Text()
	}
	size := strconv.Itoa(a.Ranks)
	env := append(os.Environ(),
		"WORLD_SIZE="+size,
		"LOCAL_WORLD_SIZE="+size,
		"ROLE_WORLD_SIZE="+size,
		"ROLE_NAME=default",
		"GROUP_RANK=0",
		"GROUP_WORLD_SIZE=1",
		"MASTER_ADDR="+host,
		"MASTER_PORT="+port,
		"TORCHELASTIC_RUN_ID="+a.runID,
		"TORCHELASTIC_USE_AGENT_STORE=True",
		"TORCHELASTIC_RESTART_COUNT="+strconv.Itoa(a.restart),
		"TORCHELASTIC_MAX_RESTARTS="+strconv.Itoa(a.Restarts),
		"GAGGLE_JOB="+rand.Text(),
		"GAGGLE_TOKEN="+token,
	)
	return append(env, threadVariables(a.Ranks)...), nil
}

// threadVariables returns the environment variables that share out the cores among so many ranks.
// It leaves out any that the user has set.
func threadVariables(ranks int) []string {
	// A tuner sets them too, but for the whole job and not for each rank. It says so by giving this the same value.
	trialCPUs := os.Getenv("GAGGLE_TRIAL_CPUS")
	setByUser := func(name string) bool {
		value := os.Getenv(name)
		return value != "" && value != trialCPUs
	}

	cores := runtime.GOMAXPROCS(0) // which respects a container's limit
	if setByUser("GOMAXPROCS") {   // then it is meant for each rank, and says nothing of the host
		defer runtime.GOMAXPROCS(cores)
		runtime.SetDefaultGOMAXPROCS()
		cores = runtime.GOMAXPROCS(0)
	}
	threads := strconv.Itoa(max(cores/ranks, 1))

	var env []string
	for _, name := range []string{"GOMAXPROCS", "OMP_NUM_THREADS"} {
		if !setByUser(name) {
			env = append(env, name+"="+threads)
		}
	}
	return env
}
