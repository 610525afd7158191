package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A Command is a program to tune. It reports a step by ending a line of its output with a JSON object that holds the
// study's Metric. One whose optional "step" does not advance is ignored. Its other numbers are kept, up to 1,000
// names a trial. Each of the study's Others may have a line of its own, always before its report or always after.
type Command struct {
	// In each of Args, a setting's {name} is replaced, and so are {trial}, {trial_dir} and {epochs}, the most steps.
	// {args} becomes --NAME VALUE for each setting. An argument that holds an absent setting is left out.
	// GAGGLE_CONFIG (JSON), GAGGLE_TRIAL, GAGGLE_TRIAL_DIR and GAGGLE_TRIAL_SEED say the same, and more.
	Args []string
	// Patterns, if any, find the metrics in place of JSON, in the lines of standard output and error. There is one for
	// the study's Metric and then one for each of its Others, and the first group of each is the value.
	// Colours are ignored, and each redraw of a progress bar is a line, so match text that is printed once a step.
	Patterns []*regexp.Regexp
	// CPUs and GPUs are what each trial needs. Two trials that each need 0.5 GPUs share one.
	CPUs, GPUs float64
	On         Runner       // nil means this machine
	Notice     func(string) // if set, it is told of trouble that was overcome
}

// ErrNoReport ends a search whose first trial exits with status 0 and no report. That trial keeps its folder.
var ErrNoReport = errors.New("it printed no line")

// RunCommand is like Run, but each trial is a run of a program, whose output is kept in the folder logs.
// The study needs a Dir and a Metric. A trial that is stopped gets SIGTERM, and ten seconds later SIGKILL.
//
// Once a local trial's command has exited, all that it started is killed. A process escapes only if it has left the
// trial's process group and, on Linux, has also cleared its environment and lost its parent. If this process is killed,
// a watchdog ends the trials. That needs /bin/sh, but nothing from the program's main.
func (s Study[P]) RunCommand(ctx context.Context, c Command) (_ Result[P], err error) {
	if len(c.Args) == 0 || s.Dir == "" || s.Metric == "" {
		return Result[P]{}, errors.New("tuning a command needs its Args, and a study with a Dir and a Metric")
	}
	if err := c.checkResources(); err != nil {
		return Result[P]{}, err
	}
	if err := c.checkPatterns(1 + len(s.Others)); err != nil {
		return Result[P]{}, err
	}
	for _, p := range c.Patterns {
		s.patterns = append(s.patterns, p.String())
	}
	if c.Notice == nil {
		c.Notice = func(string) {}
	}
	s.Dir, err = filepath.Abs(s.Dir) // a trial may run in another working folder
	if err != nil {
		return Result[P]{}, err
	}

	search, err := s.open()
	if err != nil {
		return Result[P]{}, err
	}
	defer search.journal.close()

	id := "gaggle-" + search.journal.id
	runner := cmp.Or[Runner](c.On, Local{})
	session, err := runner.open(ctx, sessionConfig{Command: c, id: id, dir: s.Dir, parallel: s.Parallel})
	if err != nil {
		return Result[P]{}, err
	}
	if err := os.MkdirAll(filepath.Join(s.Dir, logFolder), 0o777); err != nil {
		return Result[P]{}, err
	}

	s.Parallel = session.parallel()
	search.command = func(t Status) []string {
		args := c.Expand(t, "{trial_dir}", search.maxSteps) // since the folder may move
		for i, arg := range args {
			args[i] = remote.Redact(arg)
		}
		return args
	}
	var warnOnce sync.Once
	return s.run(ctx, search, func(ctx context.Context, t *Trial[P]) error {
		if c.losesScript(t.state.Status) {
			warnOnce.Do(func() {
				c.Notice(fmt.Sprintf("The script after -c holds a setting that trial %d lacks, so it is left out. "+
					"Use {args} in it, or give that setting an argument of its own.", t.Number))
			})
		}
		j := job{
			name: fmt.Sprintf("%s-%d", id, t.Number),
			args: c.Expand(t.state.Status, t.Dir, search.maxSteps),
			env:  t.variables(c.GPUs),
		}
		return t.runJob(ctx, session, j, s.Metric, c.Patterns)
	})
}

// checkResources checks CPUs and GPUs, without asking what any machine has.
func (c Command) checkResources() error {
	inRange := func(x float64) bool { return x >= 0 && x < 1<<20 } // false for NaN
	shareOrWhole := c.GPUs <= 1 || c.GPUs == math.Trunc(c.GPUs)
	if inRange(c.CPUs) && inRange(c.GPUs) && shareOrWhole {
		return nil
	}
	return fmt.Errorf("expected CPUs that are not negative, and a share of one GPU or a whole number of them, "+
		"found %v and %v", c.CPUs, c.GPUs)
}

// variables returns the environment variables that describe the trial to a command which needs so many GPUs.
func (t *Trial[P]) variables(gpus float64) []string {
	env := []string{
		"GAGGLE_CONFIG=" + formatValue(t.state.Config),
		"GAGGLE_TRIAL=" + formatValue(t.Number),
		"GAGGLE_TRIAL_DIR=" + t.Dir,
		"GAGGLE_TRIAL_SEED=" + formatValue(t.Seed),
		"PYTHONUNBUFFERED=1", // or else its reports would come only at its end
	}
	if gpus > 0 && gpus < 1 {
		env = append(env, "GAGGLE_GPU_SHARE="+formatValue(gpus))
	}
	return env
}

// logFolder, in the study's Dir, has a file for the output of each trial.
const logFolder = "logs"

// openLog opens the trial's log for appending. It marks where the output of any earlier attempt ends.
func (t *Trial[P]) openLog() (*os.File, error) {
	path := filepath.Join(t.search.dir, logFolder, filepath.Base(t.Dir)+".log")
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	if info, err := log.Stat(); err == nil && info.Size() > 0 {
		_, _ = log.WriteString("\ngaggle: the trial begins again\n") // if the disk is full, the journal will say so
	}
	return log, nil
}

// runJob is the objective of a command's trial: it runs a job to its end, and reports the scores that it prints.
// After its last step the job is left to finish, since it may be saving, but it is stopped if it reports again.
func (t *Trial[P]) runJob(ctx context.Context, on session, j job, metric string, patterns []*regexp.Regexp) error {
	log, err := t.openLog()
	if err != nil {
		t.fatal = err
		return err
	}
	defer log.Close()

	out := newOutput(log, metric, t.search.others)
	out.patterns = patterns
	j.stdout = out.newStream(true)
	j.stderr = out.newStream(false)
	t.timer.pause() // until the job has a machine
	j.started = sync.OnceFunc(t.timer.resume)

	jobCtx, stopJob := context.WithCancel(ctx)
	defer stopJob()
	go func() { out.end(on.run(jobCtx, j)) }()

	stopped := false // on purpose, so that the job's error is no failure
	steps := 0       // that the job has reported, of which the trial ignores any after its end
	for r := range out.reports {
		if r.late {
			if steps == t.state.Steps {
				t.search.amend(t.state, r.numbers)
			}
			continue
		}
		steps++
		surplus := t.checkDone() && t.cause == nil
		t.ReportWith(r.score, r.numbers)
		if surplus || t.stopReason != "" || t.fatal != nil {
			stopped = true
			stopJob()
		}
	}

	t.search.note(t.state, out.carried)
	t.outputTail = out.tail()
	err = out.err
	switch {
	case isFatal(err):
		t.fatal = err
	case stopped:
		return nil
	case err == nil && t.state.Steps == 0 && len(patterns) > 0:
		err = fmt.Errorf("%w in which %s finds a number%s", ErrNoReport, patterns[0], t.outputTail)
		return t.endSilent(ctx, err)
	case err == nil && t.state.Steps == 0:
		err = fmt.Errorf("%w such as {%q: 0.9} on standard output%s", ErrNoReport, metric, t.outputTail)
		return t.endSilent(ctx, err)
	case err == nil:
		return nil
	}
	return fmt.Errorf("%w%s", err, t.outputTail)
}

// endSilent returns the failure of a trial that exited with 0 and no report. If it is the first, every trial would
// probably do all its work in vain, so that ends the search.
func (t *Trial[P]) endSilent(ctx context.Context, failure error) error {
	t.timer.pause()
	defer t.timer.resume()
	if t.search.isFirstSilent(ctx, t.state) {
		t.fatal = fmt.Errorf("trial %d exited with 0, and its folder %s is kept, but %w", t.Number, t.Dir, failure)
	}
	return failure
}
