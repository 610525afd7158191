package launch

import (
	"context"
	"crypto/rand"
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
	// settleTime lets ranks notice a failure and report it themselves, before they get SIGTERM.
	settleTime = 1500 * time.Millisecond
	// blameTime replaces settleTime while a rank that others blame runs, and may be about to say why.
	blameTime = 10 * time.Second
	// killTime is from that SIGTERM to SIGKILL.
	killTime = 3 * time.Second
	// saveTime replaces killTime for ranks that were asked to stop, and may be saving.
	saveTime = 30 * time.Second
)

const (
	// echoTime is how long a cancellation waits for the signal that may have caused it,
	// so that ranks are not told twice.
	echoTime = 100 * time.Millisecond
	// orphanTime is for a program that is still saving when the shell around it has died of the signal.
	orphanTime = 10 * time.Second
)

// An attempt is one start of all ranks.
type attempt struct {
	Config
	restart int
	out     *output
	signals <-chan os.Signal

	guard *proc.Guard
	ranks []*rank

	failed     []*rank // by themselves, in order
	saved      *rank   // the first to exit with statusSaved
	stopping   bool    // on request, so there is no restart
	signalled  bool
	canceled   bool
	terminated bool // the launcher is ending the ranks, so their statuses mean nothing
}

func (a *attempt) run(ctx context.Context) error {
	server, err := store.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	job := rand.Text()
	env, err := a.environment(server, job)
	if err != nil {
		return err
	}
	a.guard, err = proc.NewGuard(proc.KillAtOnce)
	if err != nil {
		return err
	}
	a.guard.AdoptOrphans()
	exits := make(chan *rank, a.Ranks)
	for number := range a.Ranks {
		var r *rank
		if r, err = startRank(a.guard, number, a.Command, env, a.out, exits); err != nil {
			a.guard.Signal(syscall.SIGKILL)
			break
		}
		a.ranks = append(a.ranks, r)
	}
	a.watch(ctx, exits)
	if (a.signalled || a.canceled) && slices.ContainsFunc(a.ranks, func(r *rank) bool { return r.status > 128 }) {
		a.guard.WaitForGroups(orphanTime, a.signals)
	}
	a.guard.Close()
	for _, r := range a.ranks {
		r.drain()
	}
	switch {
	case err != nil:
		return err
	case len(a.failed) > 0:
		return firstCause(a.failed).failure()
	case a.saved != nil:
		return a.saved.failure()
	case a.canceled && slices.ContainsFunc(a.ranks, func(r *rank) bool { return r.status != 0 }):
		return ctx.Err()
	}
	return nil
}

// watch returns once every rank has exited.
func (a *attempt) watch(ctx context.Context, exits <-chan *rank) {
	var echo, settle, kill <-chan time.Time
	var failedAt time.Time
	done := ctx.Done()
	for running := len(a.ranks); running > 0; {
		select {
		case r := <-exits:
			running--
			r.exited = true
			a.guard.Prune()
			switch {
			case r.status == statusSaved && (!a.terminated || a.canceled):
				a.stopping = true
				if a.saved == nil {
					a.saved = r
				}
			case r.status != 0 && !a.terminated:
				if a.failed = append(a.failed, r); len(a.failed) == 1 {
					settle, failedAt = time.After(settleTime), time.Now()
				}
			}
		case <-a.guard.ChildExits():
			a.guard.ReapOrphans()
		case s := <-a.signals:
			if s == os.Interrupt && a.signalled {
				s = syscall.SIGKILL // the user insists
			}
			if stops(s) {
				a.stopping, a.signalled = true, true
			}
			a.guard.Signal(s)
		case <-done:
			a.stopping, done, echo = true, nil, time.After(echoTime)
		case <-echo:
			if !a.signalled && !a.terminated {
				a.canceled, a.terminated, kill = true, true, time.After(saveTime)
				a.guard.Signal(syscall.SIGTERM)
			}
		case <-settle:
			switch {
			case a.saved != nil || a.terminated: // the others are saving too
			case a.signalled:
				kill = time.After(saveTime)
			case time.Since(failedAt) < blameTime && a.blamedRuns():
				settle = time.After(settleTime / 10)
			default:
				a.terminated, kill = true, time.After(killTime)
				a.guard.Signal(syscall.SIGTERM)
			}
		case <-kill:
			a.terminated = true
			a.guard.Signal(syscall.SIGKILL)
		}
	}
}

// blamedRuns reports whether a rank that failed blames one that is still running.
func (a *attempt) blamedRuns() bool {
	return slices.ContainsFunc(a.failed, func(failed *rank) bool {
		return slices.ContainsFunc(a.ranks, func(r *rank) bool { return !r.exited && failed.blames(r) })
	})
}
