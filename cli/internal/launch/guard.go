package launch

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// helperVariable holds the job's name in the environment of a helper.
const helperVariable = "GAGGLE_RUN_HELPER"

// supervised is whether this program calls Supervise, and so can be its own helper.
var supervised bool

// Supervise must be called first in main. It returns at once, except in the helper that [Run]
// starts from the same executable. The helper outlives a launcher that is killed, and ends its job.
//
// It also lets Run adopt the job's orphans, which look like any other child. So while a job runs,
// the program must start no other job, nor any process in a group of its own.
func Supervise() {
	job := os.Getenv(helperVariable)
	if job == "" {
		supervised = true
		return
	}
	signal.Ignore(forwarded...)
	g := &guard{job: job}
	g.follow(os.Stdin)
	g.finish()
	os.Exit(0)
}

// A guard knows the processes of a job, and ends them.
type guard struct {
	job    string
	groups []int // by the process that leads each

	// The helper keeps a copy of groups, and acts on it when this pipe closes.
	helper *exec.Cmd
	pipe   io.WriteCloser

	childExits chan os.Signal // nil unless this process adopts the job's orphans
	spared     []int          // its children from before the job, such as the helper
}

func startGuard(job string) (g *guard, err error) {
	g = &guard{job: job}
	if !supervised {
		return g, nil
	}
	self, err := executable()
	if err == nil {
		g.helper = exec.Command(self)
		g.helper.Args[0] = "gaggle-run-helper"
		g.helper.Env = append(os.Environ(), helperVariable+"="+job)
		g.helper.SysProcAttr = ownGroup() // out of reach of a kill of the launcher's group
		if g.pipe, err = g.helper.StdinPipe(); err == nil {
			err = g.helper.Start()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the launcher's helper: %w", err)
	}
	g.adopt()
	return g, nil
}

// tell sends the helper a group to add, or the negative of one to drop.
func (g *guard) tell(change int) {
	if g.pipe != nil {
		_, _ = fmt.Fprintln(g.pipe, change) // the job can go on without its helper
	}
}

// follow is the helper's side of tell.
func (g *guard) follow(r io.Reader) {
	for lines := bufio.NewScanner(r); lines.Scan(); {
		// Groups 0 and 1 have other meanings to kill.
		if change, err := strconv.Atoi(lines.Text()); err == nil && change > 1 {
			g.groups = append(g.groups, change)
		} else {
			g.groups = slices.DeleteFunc(g.groups, func(group int) bool { return group == -change })
		}
	}
}

func (g *guard) watch(group int) {
	g.groups = append(g.groups, group)
	g.tell(group)
}

// prune forgets the groups that are empty, since their numbers may be used again.
func (g *guard) prune() {
	g.groups = slices.DeleteFunc(g.groups, func(group int) bool {
		empty := !groupExists(group)
		if empty {
			g.tell(-group)
		}
		return empty
	})
}

func (g *guard) signal(s os.Signal) {
	for _, group := range g.groups {
		signalGroup(group, s)
	}
}

// linger waits for the groups to empty, until the limit or another signal.
func (g *guard) linger(limit time.Duration, signals <-chan os.Signal) {
	expired := time.After(limit)
	for g.prune(); anyAlive(g.groups); g.prune() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-signals:
			return
		case <-expired:
			return
		}
	}
}

// finish kills what is left of the job, and dismisses the helper.
func (g *guard) finish() {
	g.prune()
	g.sweep() // first, while parents still lead to their children
	g.prune()
	g.signal(syscall.SIGKILL)
	g.disown()
	if g.helper != nil {
		_ = g.helper.Process.Kill() // it has nothing left to do
		_ = g.helper.Wait()
	}
}
