package launch

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/gaggle-ml/gaggle/internal/proc"
)

// A Failure is the rank whose failure ended a job.
type Failure struct {
	rank, status int
	how          string // such as "exited with status 1"
	message      string // its last on standard error, if any
}

// Error names the rank and gives its own last message, in one line.
func (f *Failure) Error() string {
	if f.message == "" {
		return fmt.Sprintf("rank %d %s", f.rank, f.how)
	}
	return fmt.Sprintf("rank %d %s: %s", f.rank, f.how, f.message)
}

// ExitCode returns the rank's exit status, or 128 plus the signal that killed it.
func (f *Failure) ExitCode() int { return f.status }

// A rank is a running command, in a process group of its own.
type rank struct {
	number         int
	stdout, stderr *stream
	last           lastMessage // of its standard error
	exited         bool        // the attempt has learnt of its exit

	// As in a Failure. These are set before the rank is sent on exits.
	status int
	how    string
}

// start starts the rank's command under a guard, and sends the rank on exits when that has exited.
func (r *rank) start(guard *proc.Guard, command, env []string, out *output, exits chan<- *rank) error {
	if err := r.openStreams(out); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	number := strconv.Itoa(r.number)
	cmd.Env = slices.Concat(env, []string{"RANK=" + number, "LOCAL_RANK=" + number, "ROLE_RANK=" + number})
	cmd.Stdout, cmd.Stderr = r.stdout.w, r.stderr.w
	err := guard.Start(cmd)
	r.stdout.closeWriter()
	r.stderr.closeWriter()
	if err != nil {
		r.drain()
		return err
	}

	go func() {
		err := cmd.Wait()
		r.status, r.how = describeExit(cmd.ProcessState, err)
		exits <- r
	}()
	return nil
}

// openStreams makes the pipes that lead from the rank to out.
func (r *rank) openStreams(out *output) error {
	stdout, err := newStream(out.writeStdout)
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("[rank %d] ", r.number)
	stderr, err := newStream(func(line []byte) {
		r.last.update(line)
		out.printStderr(prefix + string(line[:len(line)-1]))
	})
	if err != nil {
		stdout.closeWriter()
		stdout.drain()
		return err
	}
	r.stdout, r.stderr = stdout, stderr
	return nil
}

// describeExit returns the exit status of a process, as a shell would give it, and words for how it ended.
// The error is that of waiting for it.
func describeExit(state *os.ProcessState, err error) (status int, how string) {
	if state == nil {
		return 1, fmt.Sprintf("was lost (%v)", err)
	}
	if w, ok := state.Sys().(syscall.WaitStatus); ok && w.Signaled() {
		return 128 + int(w.Signal()), fmt.Sprintf("died of signal %d (%v)", w.Signal(), w.Signal())
	}
	return state.ExitCode(), fmt.Sprint("exited with status ", state.ExitCode())
}

// drain passes on the rest of the rank's output.
func (r *rank) drain() {
	r.stdout.drain()
	r.stderr.drain()
}

func (r *rank) failure() *Failure {
	return &Failure{rank: r.number, status: r.status, how: r.how, message: r.last.String()}
}

// blame matches the errors of package dist that put a failure down to some rank.
// In a subgroup they give its rank there, and then its rank in the job.
var blame = regexp.MustCompile(`dist: rank (\d+)(?: \(rank (\d+) of the job\))?`)

// blames reports whether r's last message puts its failure down to other.
func (r *rank) blames(other *rank) bool {
	match := blame.FindStringSubmatch(r.last.String())
	if match == nil {
		return false
	}
	rankInJob := cmp.Or(match[2], match[1])
	return rankInJob == strconv.Itoa(other.number)
}

// firstCause returns the rank that is most likely at fault, of some that failed, in order of exit. The rank that broke
// a group is often slower to exit than those that noticed, so it follows the chain of blame from the first.
func firstCause(failed []*rank) *rank {
	cause := failed[0]
	for range failed { // a bound, since ranks may blame each other
		i := slices.IndexFunc(failed, cause.blames)
		if i < 0 {
			break
		}
		cause = failed[i]
	}
	return cause
}
