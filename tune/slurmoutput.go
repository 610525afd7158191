package tune

// This file reads what srun prints: whether its job has begun, and if it never did, why.

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// slurmStarted begins the line that a slurmScript prints. The id of the step follows.
const slurmStarted = "gaggle-step "

// slurmScript returns a shell script that says that the job has left the queue, and as which step, and then runs it.
// The arguments are in the script, since among srun's own a lone colon would begin another job.
func slurmScript(args []string) string {
	return `echo "` + slurmStarted + `$SLURM_JOB_ID.$SLURM_STEP_ID"; exec ` + shellQuote(args...)
}

var (
	// slurmTransient matches what Slurm's commands say when the controller or a node is at fault, and not the request.
	slurmTransient = regexp.MustCompile(`(?i)unable to contact|timed out|zero bytes|connection (refused|reset|failure)|` +
		`communication|standby|temporarily|launch failed|node failure`)
	// slurmUnsatisfiable matches what srun says of a request that exceeds its partition's limits.
	// It then leaves the request in the queue for ever.
	slurmUnsatisfiable = regexp.MustCompile(`Requested partition configuration not available`)
	// slurmBusy matches a limit on submitted jobs, or a drained partition. Limits that never lift, such as on a job's
	// size, have the same text about policy, so only the reason's name tells them apart.
	slurmBusy = regexp.MustCompile(`(Max|Grp)Submit|Required partition not available`)
	// slurmRevoked matches what srun says of a job that was cancelled in the queue, or whose nodes did not get ready.
	slurmRevoked = regexp.MustCompile(`(?i)revoked|has been cancelled|already completing|force terminated|` +
		`not ready|boot of the nodes`)
)

// A busyError means that Slurm takes no more jobs for now. That may last as long as other jobs run.
type busyError struct{ error }

// slurmStartError returns the error of an srun that ended before its job began, given its standard error.
func slurmStartError(stderr string, runErr error) error {
	message := strings.ReplaceAll(strings.TrimSpace(stderr), "\n", " | ")
	reason := message
	if reason == "" {
		reason = fmt.Sprint(runErr)
	}
	err := fmt.Errorf("srun did not start a trial: %s", reason)
	switch {
	case slurmUnsatisfiable.MatchString(message): // it was revoked too, but by the tuner
	case slurmBusy.MatchString(message):
		return busyError{err}
	case slurmTransient.MatchString(message):
		return transientError{err}
	case slurmRevoked.MatchString(message):
		return err
	}
	return fatalError{err}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A slurmStdout passes on srun's standard output, but for the line of the slurmScript, at which it tells the job
// that it has started.
type slurmStdout struct {
	job   job
	early []byte        // held back until that line is whole
	step  string        // the id in that line
	begun chan struct{} // closed once step is set
}

func (w *slurmStdout) Write(p []byte) (int, error) {
	if isClosed(w.begun) {
		return w.job.stdout.Write(p)
	}
	w.early = append(w.early, p...)
	prolog, rest, _ := bytes.Cut(w.early, []byte(slurmStarted)) // the cluster's own scripts may print first
	step, rest, whole := bytes.Cut(rest, []byte("\n"))
	if !whole {
		return len(p), nil
	}

	w.step = string(bytes.TrimSpace(step))
	close(w.begun)
	w.job.started()
	_, _ = w.job.stdout.Write(slices.Concat(prolog, rest)) // a job's writers do not fail
	return len(p), nil
}

// A slurmStderr passes on srun's standard error, and keeps the end of what srun says before the job begins.
type slurmStderr struct {
	to     io.Writer
	begun  <-chan struct{} // closed once the job has begun
	giveUp func()          // called if the job never can
	early  []byte
}

func (w *slurmStderr) Write(p []byte) (int, error) {
	if !isClosed(w.begun) {
		const keep = 1 << 10 // bytes from before this write
		w.early = w.early[max(len(w.early)-keep, 0):]
		w.early = append(w.early, p...)
		if slurmUnsatisfiable.Match(w.early) {
			w.giveUp()
		}
	}
	return w.to.Write(p)
}
