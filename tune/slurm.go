package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/proc"
)

// Slurm runs each trial as a job of a Slurm cluster, or from inside an allocation, as a step of that.
// The nodes must share the working folder and the study's. CPUs, by default one, and GPUs are rounded up.
type Slurm struct {
	Options []string // Slurm's own, such as "--partition=gpu" and "--time=30"
}

// A slurmSession runs each job with an srun of its own.
type slurmSession struct {
	retrier
	config       sessionConfig
	options      []string // of every srun
	env          []string // of every srun, which passes it on to the job
	inAllocation bool     // the tuner runs inside an allocation, so its jobs are steps of that
}

func (slurm Slurm) open(ctx context.Context, c sessionConfig) (session, error) {
	for _, tool := range []string{"srun", "squeue", "scancel"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, fmt.Errorf("running trials on Slurm needs its commands: %w", err)
		}
	}

	cpus := max(int(math.Ceil(c.CPUs)), 1)
	gpus := int(math.Ceil(c.GPUs))
	options := []string{"--nodes=1", "--ntasks=1", fmt.Sprint("--cpus-per-task=", cpus), "--export=ALL"}
	if gpus > 0 {
		options = append(options, fmt.Sprint("--gres=gpu:", gpus))
	}
	if float64(gpus) != c.GPUs {
		c.Notice("Slurm gives out whole GPUs, so each trial gets one. " +
			"Where they have shards, ask it for --gres=shard:N instead.")
	}
	inAllocation := os.Getenv("SLURM_JOB_ID") != ""
	if inAllocation {
		options = append(options, "--exact") // leave the rest of the allocation to other trials
	}

	s := &slurmSession{
		retrier:      retrier{cluster: "Slurm", notice: c.Notice},
		config:       c,
		options:      append(options, slurm.Options...),
		env:          environWithThreads(cpus, c.CPUs > 0),
		inAllocation: inAllocation,
	}
	if err := s.cancelLeftovers(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *slurmSession) parallel() int { return cmp.Or(s.config.parallel, clusterParallel) }

// cancelLeftovers cancels the jobs that an earlier run of this search left.
// It waits for them to go, since they could write in the folders of the trials that replace them.
func (s *slurmSession) cancelLeftovers(ctx context.Context) error {
	ids, err := s.listJobs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	_, _ = slurmTool(ctx, "scancel", ids...) // some may have ended meanwhile
	s.notice(fmt.Sprintf("Cancelled %d Slurm jobs that an earlier run of this search had left.", len(ids)))

	return s.retry(ctx, func() error {
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
		ids, err := s.listJobs(ctx)
		if err != nil {
			return err
		}
		if len(ids) > 0 {
			return transientError{fmt.Errorf("the jobs %s have yet to end", strings.Join(ids, ", "))}
		}
		return nil
	})
}

// listJobs returns the ids of this search's jobs, queued or running, and of its steps in other jobs.
func (s *slurmSession) listJobs(ctx context.Context) ([]string, error) {
	idByName := map[string]string{}
	// A job and its step have one name. Jobs are listed second, so that the job's id is the one that stays.
	for _, kind := range []string{"--steps", "--all"} {
		list, err := slurmTool(ctx, "squeue", kind, "--me", "--noheader", "--format=%i %j")
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(list) {
			id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			if strings.HasPrefix(name, s.config.id+"-") {
				idByName[name] = id
			}
		}
	}
	return slices.Sorted(maps.Values(idByName)), nil
}

// slurmTool runs one of Slurm's commands, and returns its standard output. An error quotes its standard error.
func slurmTool(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}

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
)

func (s *slurmSession) run(ctx context.Context, j job) error {
	return s.retry(ctx, func() error { return s.srun(ctx, j) })
}

// srun tries once to run a job. If the job never began, the error is a transientError or a fatalError.
func (s *slurmSession) srun(ctx context.Context, j job) error {
	// SIGTERM makes srun kill its task outright. So srun has a context of its own, which ends only once the task has
	// had a SIGTERM through scancel, and time to act on it.
	srunCtx, stopSrun := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSrun()
	stdout := &slurmStdout{job: j, begun: make(chan struct{})}
	stderr := &slurmStderr{to: j.stderr, begun: stdout.begun, giveUp: stopSrun}
	unregister := context.AfterFunc(ctx, func() {
		if isClosed(stdout.begun) {
			terminateStep(srunCtx, stdout.step)
		}
		stopSrun()
	})
	defer unregister()

	args := slices.Concat(s.options, []string{"--job-name=" + j.name, "/bin/sh", "-c", slurmScript(j.args)})
	cmd := exec.Command("srun", args...)
	cmd.Env = slices.Concat(s.env, j.env)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	runErr := proc.Run(srunCtx, cmd, s.config.id)
	ctxErr := ctx.Err() // as it was when srun ended, since the release may take long

	releaseErr := s.release(context.WithoutCancel(ctx), j.name)
	switch {
	case ctxErr != nil:
		return ctxErr
	case isClosed(stdout.begun):
		return runErr
	case releaseErr != nil:
		return releaseErr
	}
	return slurmStartError(string(stderr.early), runErr)
}

// terminateStep sends SIGTERM to a step's task, and waits for the grace period, or until ctx ends.
func terminateStep(ctx context.Context, step string) {
	ctx, cancel := context.WithTimeout(ctx, proc.Grace)
	defer cancel()
	_, _ = slurmTool(ctx, "scancel", "--signal=TERM", step) // in a job of several nodes, it fails even when it works
	<-ctx.Done()
}

// slurmStartError returns the error of an srun that ended before its job began, given its standard error.
func slurmStartError(stderr string, runErr error) error {
	message := strings.ReplaceAll(strings.TrimSpace(stderr), "\n", " | ")
	reason := message
	if reason == "" {
		reason = fmt.Sprint(runErr)
	}
	err := fmt.Errorf("srun did not start a trial: %s", reason)
	if slurmTransient.MatchString(message) {
		return transientError{err}
	}
	return fatalError{err}
}

// release gives back a job's allocation, which srun leaves if it is killed, or ends while the controller is away.
// The other trials could wait for those cores for ever. Its only error is an outage that did not pass.
func (s *slurmSession) release(ctx context.Context, name string) error {
	if s.inAllocation {
		return nil
	}
	err := s.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, outageLimit/2)
		defer cancel()
		_, err := slurmTool(ctx, "scancel", "--me", "--name="+name)
		if err != nil && (ctx.Err() != nil || slurmTransient.MatchString(err.Error())) {
			return transientError{err}
		}
		return nil // any other error means that the job had ended
	})
	if err != nil {
		s.notice(fmt.Sprintf("The Slurm job %s may keep its allocation, until this search is resumed: %v", name, err))
	}
	return err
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
