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

type slurmSession struct {
	site
	outage
	options, env []string
	steps        bool // the tuner is inside an allocation
}

func (c Slurm) open(ctx context.Context, s site) (session, error) {
	for _, tool := range []string{"srun", "squeue", "scancel"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, fmt.Errorf("running trials on Slurm needs its commands: %w", err)
		}
	}
	cpus, gpus := max(int(math.Ceil(s.CPUs)), 1), int(math.Ceil(s.GPUs))
	options := []string{"--nodes=1", "--ntasks=1", fmt.Sprint("--cpus-per-task=", cpus), "--export=ALL"}
	if gpus > 0 {
		options = append(options, fmt.Sprint("--gres=gpu:", gpus))
	}
	if float64(gpus) != s.GPUs {
		s.Notice("Slurm gives out whole GPUs, so each trial gets one. Where they have shards, ask it for --gres=shard:N instead.")
	}
	steps := os.Getenv("SLURM_JOB_ID") != ""
	if steps {
		options = append(options, "--exact") // leave the rest of the allocation to other trials
	}
	l := &slurmSession{s, outage{cluster: "Slurm", notice: s.Notice}, append(options, c.Options...), threadEnviron(cpus, s.CPUs > 0), steps}
	return l, l.cancelLeftovers(ctx)
}

func (l *slurmSession) parallel() int { return cmp.Or(l.site.parallel, clusterParallel) }

// cancelLeftovers waits for them to go, since they could write in the folders of the trials that replace them.
func (l *slurmSession) cancelLeftovers(ctx context.Context) error {
	ids, err := l.queued(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	_, _ = slurmTool(ctx, "scancel", ids...) // some may have ended meanwhile
	l.Notice(fmt.Sprintf("Cancelled %d Slurm jobs that an earlier run of this search had left.", len(ids)))
	return l.retry(ctx, func() error {
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
		if ids, err = l.queued(ctx); err == nil && len(ids) > 0 {
			return passing{fmt.Errorf("the jobs %s have yet to end", strings.Join(ids, ", "))}
		}
		return err
	})
}

// queued returns the ids of this search's jobs, and of its steps in other jobs.
func (l *slurmSession) queued(ctx context.Context) ([]string, error) {
	ids := map[string]string{}
	for _, kind := range []string{"--steps", "--all"} { // a job replaces its own step
		list, err := slurmTool(ctx, "squeue", kind, "--me", "--noheader", "--format=%i %j")
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(list) {
			if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, l.id+"-") {
				ids[name] = id
			}
		}
	}
	return slices.Sorted(maps.Values(ids)), nil
}

func slurmTool(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}

const slurmStarted = "gaggle-step "

// slurmScript says when the job has left the queue, and as which step.
// It holds the arguments, since srun would take a lone colon for the start of another job.
func slurmScript(args []string) string {
	return `echo "` + slurmStarted + `$SLURM_JOB_ID.$SLURM_STEP_ID"; exec ` + shellQuote(args...)
}

var (
	// slurmPassing matches what srun says when the controller or a node is in trouble, and the request is not at fault.
	slurmPassing = regexp.MustCompile(`(?i)unable to contact|timed out|zero bytes|connection (refused|reset|failure)|` +
		`communication|standby|temporarily|launch failed|node failure`)
	// slurmNever matches what it says of a request that exceeds its partition's limits, before it queues it for good.
	slurmNever = regexp.MustCompile(`Requested partition configuration not available`)
)

func (l *slurmSession) run(ctx context.Context, j job) error {
	return l.retry(ctx, func() error { return l.srun(ctx, j) })
}

func (l *slurmSession) srun(ctx context.Context, j job) error {
	// SIGTERM makes srun kill its task outright, so it gets none until the task has had its own.
	running, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stdout := &slurmStdout{job: j, begun: make(chan struct{})}
	stderr := &slurmStderr{to: j.stderr, begun: stdout.begun, refuse: end}
	defer context.AfterFunc(ctx, func() {
		defer end()
		if isClosed(stdout.begun) {
			grace, cancel := context.WithTimeout(running, proc.Grace)
			defer cancel()
			_, _ = slurmTool(grace, "scancel", "--signal=TERM", stdout.step) // in a job of several nodes, it fails even when it works
			<-grace.Done()
		}
	})()

	cmd := exec.Command("srun", slices.Concat(l.options, []string{"--job-name=" + j.name, "/bin/sh", "-c", slurmScript(j.args)})...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Concat(l.env, j.env), stdout, stderr
	err := proc.Run(running, cmd, l.id)
	begun := isClosed(stdout.begun)
	stopped := ctx.Err()
	lost := l.release(context.WithoutCancel(ctx), j.name)
	switch {
	case stopped != nil:
		return stopped
	case begun:
		return err
	case lost != nil:
		return lost
	}
	said := strings.ReplaceAll(strings.TrimSpace(string(stderr.early)), "\n", " | ")
	if err = fmt.Errorf("srun did not start a trial: %s", cmp.Or(said, fmt.Sprint(err))); slurmPassing.MatchString(said) {
		return passing{err}
	}
	return fatal{err}
}

// release gives back a job's allocation, which srun leaves if it is killed, or ends while the controller is away.
// The other trials could wait for those cores for ever. Its only error is an outage that did not pass.
func (l *slurmSession) release(ctx context.Context, name string) error {
	if l.steps {
		return nil
	}
	err := l.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience/2)
		defer cancel()
		if _, err := slurmTool(ctx, "scancel", "--me", "--name="+name); err != nil && (ctx.Err() != nil || slurmPassing.MatchString(err.Error())) {
			return passing{err}
		}
		return nil // or the job had ended
	})
	if err != nil {
		l.Notice(fmt.Sprintf("The Slurm job %s may keep its allocation, until this search is resumed: %v", name, err))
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

// A slurmStdout takes the script's line out of a job's output.
type slurmStdout struct {
	job
	early []byte
	step  string
	begun chan struct{} // closed once step is set
}

func (w *slurmStdout) Write(p []byte) (int, error) {
	if isClosed(w.begun) {
		return w.stdout.Write(p)
	}
	w.early = append(w.early, p...)
	prolog, rest, _ := bytes.Cut(w.early, []byte(slurmStarted))
	if step, rest, ok := bytes.Cut(rest, []byte("\n")); ok {
		w.step = string(bytes.TrimSpace(step))
		close(w.begun)
		w.started()
		_, _ = w.stdout.Write(slices.Concat(prolog, rest))
	}
	return len(p), nil
}

// A slurmStderr keeps what srun says before the job begins.
type slurmStderr struct {
	to     io.Writer
	begun  <-chan struct{}
	refuse func()
	early  []byte
}

func (w *slurmStderr) Write(p []byte) (int, error) {
	if !isClosed(w.begun) {
		if w.early = append(w.early[max(len(w.early)-1<<10, 0):], p...); slurmNever.Match(w.early) {
			w.refuse()
		}
	}
	return w.to.Write(p)
}
