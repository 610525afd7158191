package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// A Command is a program to tune. It reports a step by printing, on a line of its own, a JSON object that holds the
// study's Metric. One whose optional "step" does not advance is ignored.
type Command struct {
	// In each of Args, a setting's {name} is replaced, and so are {trial}, {trial_dir} and {epochs}, the most steps.
	// GAGGLE_CONFIG (JSON), GAGGLE_TRIAL, GAGGLE_TRIAL_DIR and GAGGLE_TRIAL_SEED say the same, and more.
	Args []string
	// CPUs and GPUs are what each trial needs. Two trials that each need 0.5 GPUs share one.
	CPUs, GPUs float64
	On         Runner       // nil means this machine
	Notice     func(string) // if set, it is told of trouble that was overcome
}

// A Runner runs commands somewhere: [Local], [Slurm] or [Ray].
type Runner interface {
	// open checks that the command can run, and ends any jobs that a killed run of this search left.
	open(ctx context.Context, s site) (session, error)
}

// A site is what a runner knows of a search.
type site struct {
	Command
	id       string // begins the name of each of its jobs
	dir      string // its folder
	parallel int    // as asked; 0 leaves it to the runner
}

// A session runs the jobs of one search.
type session interface {
	// parallel returns how many jobs may run at once.
	parallel() int
	// run returns once a job has ended, and all its output has been written. When ctx ends, it stops the job.
	// Its error says how the job failed, or is fatal if no job could succeed.
	run(ctx context.Context, j job) error
}

// A fatal error ends the search, and is not held against the trial.
type fatal struct{ error }

// A job is one attempt at a trial.
type job struct {
	name           string
	args, env      []string
	stdout, stderr io.Writer // they never block; a runner that cannot tell the two apart uses stdout
	started        func()    // to be called once it has a machine, and may be called again
}

// RunCommand is like Run, but each trial is a run of a program, whose output is kept in the folder logs.
// The study needs a Dir and a Metric. A trial that is stopped gets SIGTERM, and ten seconds later SIGKILL.
func (s Study[P]) RunCommand(ctx context.Context, c Command) (_ Result[P], err error) {
	switch {
	case len(c.Args) == 0 || s.Dir == "" || s.Metric == "":
		return Result[P]{}, errors.New("tuning a command needs its Args, and a study with a Dir and a Metric")
	case !(c.CPUs >= 0 && c.CPUs < 1<<20 && c.GPUs >= 0 && c.GPUs < 1<<20) || c.GPUs > 1 && c.GPUs != float64(int(c.GPUs)):
		return Result[P]{}, fmt.Errorf("expected CPUs that are not negative, and a share of one GPU or a whole number of them, found %v and %v", c.CPUs, c.GPUs)
	}
	if c.Notice == nil {
		c.Notice = func(string) {}
	}
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return Result[P]{}, err
	}
	search, err := s.open()
	if err != nil {
		return Result[P]{}, err
	}
	defer search.journal.close()
	id := "gaggle-" + search.journal.id
	session, err := cmp.Or[Runner](c.On, Local{}).open(ctx, site{c, id, s.Dir, s.Parallel})
	if err = cmp.Or(err, os.MkdirAll(filepath.Join(s.Dir, "logs"), 0o777)); err != nil {
		return Result[P]{}, err
	}
	s.Parallel = session.parallel()
	return s.run(ctx, search, func(ctx context.Context, t *Trial[P]) error {
		j := job{
			name: fmt.Sprint(id, "-", t.Number), args: c.Expand(t.state.Status, t.Dir, search.maxSteps),
			env: []string{
				"GAGGLE_CONFIG=" + text(t.state.Config), "GAGGLE_TRIAL=" + text(t.Number), "GAGGLE_TRIAL_DIR=" + t.Dir,
				"GAGGLE_TRIAL_SEED=" + text(t.Seed), "PYTHONUNBUFFERED=1",
			},
		}
		if c.GPUs > 0 && c.GPUs < 1 {
			j.env = append(j.env, "GAGGLE_GPU_SHARE="+text(c.GPUs))
		}
		return t.follow(ctx, session, j, s.Metric)
	})
}

// Expand returns the arguments of a trial.
func (c Command) Expand(trial Status, dir string, steps int) []string {
	var pairs []string
	for name, value := range trial.Config {
		pairs = append(pairs, "{"+name+"}", text(value))
	}
	replacer := strings.NewReplacer(append(pairs, "{trial}", text(trial.Trial), "{trial_dir}", dir, "{epochs}", text(steps))...)
	args := make([]string, len(c.Args))
	for i, arg := range c.Args {
		args[i] = replacer.Replace(arg)
	}
	return args
}

// follow runs a job, and reports what it prints. After its last step the job may finish saving, unless it goes on.
func (t *Trial[P]) follow(ctx context.Context, on session, j job, metric string) error {
	path := filepath.Join(t.search.dir, "logs", filepath.Base(t.Dir)+".log")
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		t.err = err
		return err
	}
	defer log.Close()
	if info, err := log.Stat(); err == nil && info.Size() > 0 {
		_, _ = log.WriteString("\ngaggle: the trial begins again\n") // if the disk is full, the journal will say so
	}
	out := newOutput(log, metric)
	t.clock.pause()
	j.stdout, j.stderr, j.started = out.stream(true), out.stream(false), sync.OnceFunc(t.clock.resume)
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() { out.end(on.run(running, j)) }()

	enough := false
	for score := range out.scores {
		enough = enough || t.over() && t.cause == nil
		if t.Report(score); enough || t.verdict != "" || t.err != nil {
			enough = true
			stop()
		}
	}
	t.lastWords, err = out.lastWords(), out.err
	switch {
	case errors.As(err, new(fatal)):
		t.err = err
	case enough:
		return nil
	case err == nil && t.state.Steps == 0:
		err = fmt.Errorf("it printed no line such as {%q: 0.9}", metric)
	case err == nil:
		return nil
	}
	return fmt.Errorf("%w%s", err, t.lastWords)
}
