package launch

import (
	"cmp"
	"errors"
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
	how, message string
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
	cmd            *exec.Cmd
	stdout, stderr *stream
	last           lastMessage
	exited         bool // and was received from exits

	// Set before the rank is sent on exits.
	status int
	how    string
}

func startRank(guard *proc.Guard, number int, command, env []string, out *output, exits chan<- *rank) (*rank, error) {
	r := &rank{number: number, cmd: exec.Command(command[0], command[1:]...)}
	r.cmd.Env = append(slices.Clip(env), fmt.Sprint("RANK=", number), fmt.Sprint("LOCAL_RANK=", number))
	prefix := fmt.Sprintf("[rank %d] ", number)
	var outErr, errErr error
	r.stdout, outErr = newStream(out.line)
	r.stderr, errErr = newStream(func(line []byte) {
		r.last.see(line)
		out.note(prefix + string(line[:len(line)-1]))
	})
	err := errors.Join(outErr, errErr)
	if err == nil {
		r.cmd.Stdout, r.cmd.Stderr = r.stdout.w, r.stderr.w
		err = guard.Start(r.cmd)
	}
	r.stdout.handedOver()
	r.stderr.handedOver()
	if err != nil {
		r.drain()
		return nil, fmt.Errorf("cannot start rank %d: %w", number, err)
	}
	go func() {
		err := r.cmd.Wait()
		r.status, r.how = outcome(r.cmd.ProcessState, err)
		exits <- r
	}()
	return r, nil
}

func outcome(state *os.ProcessState, err error) (status int, how string) {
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

func (r *rank) failure() *Failure { return &Failure{r.number, r.status, r.how, r.last.String()} }

// blame matches the errors of package dist that put a failure down to some rank.
var blame = regexp.MustCompile(`dist: rank (\d+)(?: \(rank (\d+) of the job\))?`)

// blames reports whether r's last message puts its failure down to other.
func (r *rank) blames(other *rank) bool {
	match := blame.FindStringSubmatch(r.last.String())
	return match != nil && cmp.Or(match[2], match[1]) == strconv.Itoa(other.number)
}

// firstCause picks from ranks that failed, in order of exit. The rank that broke a group is often
// slower to exit than those that noticed, so if the first blames another that failed, that is the one.
func firstCause(failed []*rank) *rank {
	cause := failed[0]
	for range failed {
		i := slices.IndexFunc(failed, cause.blames)
		if i < 0 {
			break
		}
		cause = failed[i]
	}
	return cause
}
