package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/proc"
)

// statusSaved is the exit status of a rank that was told to stop, and saved its work first.
const statusSaved = 75

// These are variables so that tests can shorten them.
var (
	// settleTime lets the other ranks notice a failure and report it themselves, before they get SIGTERM.
	settleTime = 1500 * time.Millisecond
	// blameTime replaces settleTime while a rank that a failed one blames still runs, and may be about to say why.
	blameTime = 10 * time.Second
	// killTime is from that SIGTERM to SIGKILL.
	killTime = 3 * time.Second
	// saveTime replaces killTime for ranks that were asked to stop, and may be saving.
	saveTime = 30 * time.Second
)

const (
	// cancelDelay is how long the end of the context waits to be passed on. A signal may have caused it,
	// which is then passed on instead, so that the ranks are not told twice.
	cancelDelay = 100 * time.Millisecond
	// orphanTime is for a program that is still saving when the shell around it has died of the signal.
	orphanTime = 10 * time.Second
)

// An attempt is one start of all ranks. One goroutine uses it.
type attempt struct {
	Config
	runID   string // the same for all attempts of a job
	restart int    // how many attempts came before
	out     *output
	signals <-chan os.Signal // those that this process gets

	guard *proc.Guard
	ranks []*rank

	failed   []*rank   // those that failed by themselves, in order of exit
	failedAt time.Time // when the first did
	saved    *rank     // the first to exit with statusSaved

	stopping   bool // the job was asked to stop, so there is no restart
	signalled  bool // a signal that stops it was passed on
	canceled   bool // the end of the context was passed on
	terminated bool // the launcher is ending the ranks, so their statuses are no failures

	// Timers, each nil until it is set.
	settleTimer <-chan time.Time // when to deal with the ranks that outlast a failure
	killTimer   <-chan time.Time // when to send SIGKILL
}

// run starts the ranks, and returns once they and all that they started have ended.
func (a *attempt) run(ctx context.Context) error {
	server, err := store.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	env, err := a.environment(server.Addr())
	if err != nil {
		return err
	}
	a.guard, err = proc.NewGuard(proc.KillAtOnce)
	if err != nil {
		return err
	}
	a.guard.AdoptOrphans()

	exits := make(chan *rank, a.Ranks)
	startErr := a.startRanks(env, exits)
	if startErr != nil {
		a.guard.Signal(syscall.SIGKILL) // those that did start must still be waited for
	}
	a.wait(ctx, exits)

	diedOfSignal := slices.ContainsFunc(a.ranks, func(r *rank) bool { return r.status > 128 })
	if diedOfSignal && (a.signalled || a.canceled) {
		a.guard.WaitForGroups(orphanTime, a.signals)
	}
	a.guard.Close()
	for _, r := range a.ranks {
		r.drain()
	}

	if startErr != nil {
		return startErr
	}
	return a.result(ctx)
}

// startRanks starts the ranks in order, up to the first that cannot be. Each is sent on exits when it has exited.
func (a *attempt) startRanks(env []string, exits chan<- *rank) error {
	for number := range a.Ranks {
		r := &rank{number: number}
		if err := r.start(a.guard, a.Command, env, a.out, exits); err != nil {
			return fmt.Errorf("cannot start rank %d: %w", number, err)
		}
		a.ranks = append(a.ranks, r)
	}
	return nil
}

// result returns the error of an attempt whose ranks have all exited.
func (a *attempt) result(ctx context.Context) error {
	switch {
	case len(a.failed) > 0:
		return firstCause(a.failed).failure()
	case a.saved != nil:
		return a.saved.failure()
	case a.canceled && slices.ContainsFunc(a.ranks, func(r *rank) bool { return r.status != 0 }):
		return ctx.Err()
	}
	return nil
}

// wait handles events until every rank has exited.
func (a *attempt) wait(ctx context.Context, exits <-chan *rank) {
	done := ctx.Done()
	var cancelTimer <-chan time.Time
	for running := len(a.ranks); running > 0; {
		select {
		case r := <-exits:
			running--
			a.onExit(r)
		case <-a.guard.ChildExits():
			a.guard.ReapOrphans()
		case s := <-a.signals:
			a.onSignal(s)
		case <-done:
			done = nil
			a.stopping = true
			cancelTimer = time.After(cancelDelay)
		case <-cancelTimer:
			if !a.signalled && !a.terminated {
				a.canceled = true
				a.terminate(saveTime)
			}
		case <-a.settleTimer:
			a.onSettled()
		case <-a.killTimer:
			a.terminated = true
			a.guard.Signal(syscall.SIGKILL)
		}
	}
}

// onExit records the exit of a rank. The first failure sets the settleTimer.
func (a *attempt) onExit(r *rank) {
	r.exited = true
	a.guard.Prune()
	switch {
	case r.status == statusSaved && (!a.terminated || a.canceled):
		// A rank that saves on the SIGTERM after another's failure does not count, or there would be no restart.
		a.stopping = true
		if a.saved == nil {
			a.saved = r
		}
	case r.status != 0 && !a.terminated:
		if len(a.failed) == 0 {
			a.failedAt = time.Now()
			a.settleTimer = time.After(settleTime)
		}
		a.failed = append(a.failed, r)
	}
}

// onSignal passes on a signal. An interrupt of a job that was already signalled to stop becomes SIGKILL.
func (a *attempt) onSignal(s os.Signal) {
	if s == os.Interrupt && a.signalled {
		s = syscall.SIGKILL
	}
	if stops(s) {
		a.stopping = true
		a.signalled = true
	}
	a.guard.Signal(s)
}

// onSettled deals with the ranks that are still running some time after a failure.
func (a *attempt) onSettled() {
	switch {
	case a.saved != nil: // they are saving too, and are waited for
	case a.terminated: // the killTimer is already set
	case a.signalled: // they have been asked to stop, and may be saving
		a.killTimer = time.After(saveTime)
	case time.Since(a.failedAt) < blameTime && a.blamedRankRuns():
		a.settleTimer = time.After(settleTime / 10)
	default:
		a.terminate(killTime)
	}
}

// terminate sends the ranks SIGTERM, and sets the killTimer.
func (a *attempt) terminate(grace time.Duration) {
	a.terminated = true
	a.killTimer = time.After(grace)
	a.guard.Signal(syscall.SIGTERM)
}

// blamedRankRuns reports whether a rank that failed blames one that is still running.
func (a *attempt) blamedRankRuns() bool {
	for _, r := range a.ranks {
		if r.exited {
			continue
		}
		if slices.ContainsFunc(a.failed, func(failed *rank) bool { return failed.blames(r) }) {
			return true
		}
	}
	return false
}
