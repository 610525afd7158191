package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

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
	clusters     string   // the value of --clusters, or ""

	freeSlots chan slurmSlot // nil unless the tuner runs inside a step
	lastBusy  atomic.Int64   // when the user last heard of a busyError, in Unix nanoseconds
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
	if gpus > 0 && slurmOption(slurm.Options, "--gpus-per-node") == "" { // srun refuses the two together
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
	if insideStep() {
		options = append(options, "--overlap") // or else they would wait for that step's CPUs for ever
	}
	options = append(options, slurm.Options...)

	s := &slurmSession{
		retrier:      retrier{cluster: "Slurm", notice: c.Notice},
		config:       c,
		options:      options,
		env:          srunEnviron(environWithThreads(cpus, c.CPUs > 0), options),
		inAllocation: inAllocation,
		clusters:     slurmOption(slurm.Options, "--clusters", "--cluster", "-M"),
	}
	if insideStep() {
		if slurmOption(slurm.Options, "--gres", "--gpus-per-node") != "" {
			gpus = 0 // the user's option decides
		}
		if err := s.shareAllocation(cpus, gpus); err != nil {
			return nil, err
		}
	}
	if err := s.cancelLeftovers(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// shareAllocation lets only as many jobs run at once as fit in the allocation, each in a slot of its own.
func (s *slurmSession) shareAllocation(cpus, gpus int) error {
	slots, err := allocationSlots(cpus, gpus)
	if err != nil {
		return err
	}
	if len(slots) < s.config.parallel {
		s.notice(fmt.Sprintf("This allocation has room for %d trials at once, and not %d.",
			len(slots), s.config.parallel))
	}
	s.config.parallel = min(cmp.Or(s.config.parallel, len(slots)), len(slots))
	s.freeSlots = make(chan slurmSlot, len(slots))
	for _, slot := range slots {
		s.freeSlots <- slot
	}
	return nil
}

func (s *slurmSession) parallel() int { return cmp.Or(s.config.parallel, clusterParallel) }

// cancelLeftovers cancels the jobs that an earlier run of this search left.
// It waits for them to go, since they could write in the folders of the trials that replace them.
func (s *slurmSession) cancelLeftovers(ctx context.Context) error {
	ids, err := s.listJobs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	for name, id := range ids {
		s.cancel(ctx, name, id)
	}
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
			list := strings.Join(slices.Sorted(maps.Values(ids)), ", ")
			return transientError{fmt.Errorf("the jobs %s have yet to end", list)}
		}
		return nil
	})
}

// listJobs returns the ids of this search's jobs, queued or running, and of its steps in other jobs, by name.
func (s *slurmSession) listJobs(ctx context.Context) (map[string]string, error) {
	idByName := map[string]string{}
	// A job and its step have one name. Jobs are listed second, so that the job's id is the one that stays.
	for _, kind := range []string{"--steps", "--all"} {
		list, err := s.tool(ctx, "squeue", kind, "--me", "--noheader", "--format=%i %j")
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
	return idByName, nil
}

// cancel runs scancel on a job or a step. It ignores failure, since that may have ended meanwhile.
func (s *slurmSession) cancel(ctx context.Context, name, id string, options ...string) {
	if s.clusters != "" && !s.inAllocation {
		options = append(options, "--name="+name) // on another of the clusters, the id is another job's
	}
	_, _ = s.tool(ctx, "scancel", append(options, id)...)
}

// tool runs squeue or scancel, and returns its standard output. An error quotes its standard error.
func (s *slurmSession) tool(ctx context.Context, name string, args ...string) (string, error) {
	if s.clusters != "" {
		args = append([]string{"--clusters=" + s.clusters}, args...)
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = withoutVariables(os.Environ(), "SQUEUE_", "SCANCEL_") // they filter the jobs
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}

func (s *slurmSession) run(ctx context.Context, j job) error {
	var slot slurmSlot
	if s.freeSlots != nil {
		slot = <-s.freeSlots
		defer func() { s.freeSlots <- slot }()
	}
	for pause := retryPause; ; pause = min(2*pause, 30*retryPause) {
		err := s.retry(ctx, func() error { return s.srun(ctx, j, slot) })
		if _, busy := errors.AsType[busyError](err); !busy {
			return err
		}
		if noticeDue(&s.lastBusy) {
			s.notice(fmt.Sprint("Waiting until Slurm takes more jobs: ", err))
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// srun tries once to run a job. If the job never began, the error is that of slurmStartError.
func (s *slurmSession) srun(ctx context.Context, j job, slot slurmSlot) error {
	// SIGTERM makes srun kill its task outright. So srun has a context of its own, which ends only once the task has
	// had a SIGTERM through scancel, and time to act on it.
	srunCtx, stopSrun := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSrun()
	stdout := &slurmStdout{job: j, begun: make(chan struct{})}
	stderr := &slurmStderr{to: j.stderr, begun: stdout.begun, giveUp: stopSrun}
	unregister := context.AfterFunc(ctx, func() {
		if isClosed(stdout.begun) {
			s.terminateStep(srunCtx, j.name, stdout.step)
		}
		stopSrun()
	})
	defer unregister()

	script := slot.setup + slurmScript(j.args)
	args := slices.Concat(s.options, slot.options, []string{"--job-name=" + j.name, "/bin/sh", "-c", script})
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
func (s *slurmSession) terminateStep(ctx context.Context, name, step string) {
	ctx, cancel := context.WithTimeout(ctx, proc.Grace)
	defer cancel()
	s.cancel(ctx, name, step, "--signal=TERM") // in a job of several nodes, it fails even when it works
	<-ctx.Done()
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
		_, err := s.tool(ctx, "scancel", "--me", "--name="+name)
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
