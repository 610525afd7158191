package tune

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// A Runner runs commands somewhere: [Local], [Slurm] or [Ray].
type Runner interface {
	// open checks that the command can run, and ends any jobs that a killed run of this search left.
	open(ctx context.Context, c sessionConfig) (session, error)
}

// A sessionConfig is what a runner knows of a search.
type sessionConfig struct {
	Command
	id       string // the same in each run of the search; it begins the name of each of its jobs
	dir      string // the search's folder
	parallel int    // as asked; 0 leaves it to the runner
}

// A session runs the jobs of one search. It is safe for concurrent use.
type session interface {
	// parallel returns how many jobs may run at once.
	parallel() int
	// run returns once a job has ended, and all its output has been written. When ctx ends, it stops the job.
	// Its error says how the job failed, or is a fatalError if no job could succeed.
	run(ctx context.Context, j job) error
}

// A job is one attempt at a command's trial.
type job struct {
	name           string
	args           []string
	env            []string  // to add to the runner's own
	stdout, stderr io.Writer // they never block; a runner that cannot tell the two apart uses stdout
	started        func()    // to be called once the job has a machine; it may be called again
}

// A fatalError ends the search, and is not held against the trial.
type fatalError struct{ error }

func isFatal(err error) bool {
	_, ok := errors.AsType[fatalError](err)
	return ok
}

// wholeTrials rounds down a quotient of resources to a number of trials, of at most limit.
// It allows for the division's rounding, by which 0.3/0.1 is just under 3.
func wholeTrials(quotient, limit float64) int {
	return int(min(quotient+1e-9, limit))
}

// environWithThreads returns this process's environment with the threadVariables.
// They replace inherited ones only if override is set.
func environWithThreads(threads int, override bool) []string {
	// Of two entries with one name, a command gets the later.
	if override {
		return append(os.Environ(), threadVariables(threads)...)
	}
	return append(threadVariables(threads), os.Environ()...)
}

// threadVariables returns the environment variables that keep a trial to its cores.
func threadVariables(threads int) []string {
	return []string{
		fmt.Sprint("OMP_NUM_THREADS=", threads),
		fmt.Sprint("GOMAXPROCS=", threads),
		fmt.Sprint("GAGGLE_TRIAL_CPUS=", threads), // tells gaggle run to share out the other two among its ranks
	}
}
