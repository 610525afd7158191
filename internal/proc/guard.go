package proc

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Policy is how a guard's watchdog ends the commands if this process dies.
type Policy string

// The policies. The watchdog's script knows them by these values.
const (
	// KillAtOnce sends SIGKILL.
	KillAtOnce Policy = "kill"
	// TerminateFirst sends SIGTERM, and SIGKILL up to two seconds later, which lets srun cancel its job.
	TerminateFirst Policy = "terminate"
)

// A Guard starts commands, and ends them with all that they started: at Close, or when this process dies.
// It is not safe for concurrent use.
type Guard struct {
	tag      string // names its marker
	groups   []int  // the commands' process groups, each by the pid of its leader
	watchdog *watchdog

	// Set by AdoptOrphans.
	childExits chan os.Signal // gets SIGCHLD
	spared     []int          // the children that this process already had, such as the watchdog
}

// NewGuard returns a guard whose watchdog is running. The caller must close it.
func NewGuard(policy Policy) (*Guard, error) {
	tag := rand.Text()
	watchdog, err := startWatchdog(tag, policy)
	if err != nil {
		return nil, fmt.Errorf("cannot start a watchdog: %w", err)
	}
	return &Guard{tag: tag, watchdog: watchdog}, nil
}

// marker returns the environment entry by which processes are found even if they leave their process group.
// The tag is in its name and not its value, so that a guard within a guarded command hides nothing from the outer one.
func marker(tag string) string {
	return "GAGGLE_CHILD_" + strings.ReplaceAll(tag, "-", "_") + "=1"
}

// Start starts a command in a process group of its own. The caller must wait for it.
func (g *Guard) Start(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), marker(g.tag))
	cmd.SysProcAttr = ownGroup()
	if err := cmd.Start(); err != nil {
		return err
	}
	g.groups = append(g.groups, cmd.Process.Pid)
	g.watchdog.setGroups(g.groups)
	return nil
}

// Signal sends s to the process group of each command.
func (g *Guard) Signal(s os.Signal) {
	for _, group := range g.groups {
		signalGroup(group, s)
	}
}

// Prune forgets the process groups that are empty, since the system may give their numbers to strangers.
// Call it whenever a command exits and the guard stays open.
func (g *Guard) Prune() {
	before := len(g.groups)
	g.groups = slices.DeleteFunc(g.groups, func(group int) bool { return !groupExists(group) })
	if len(g.groups) < before {
		g.watchdog.setGroups(g.groups)
	}
}

// WaitForGroups returns once the commands' process groups are empty, the timeout has passed, or a signal arrives.
func (g *Guard) WaitForGroups(timeout time.Duration, signals <-chan os.Signal) {
	expired := time.After(timeout)
	for {
		g.Prune()
		if !anyAlive(g.groups) {
			return
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-signals:
			return
		case <-expired:
			return
		}
	}
}

// ChildExits returns a channel that receives when it is time to call [Guard.ReapOrphans].
// It never does unless the guard adopts orphans.
func (g *Guard) ChildExits() <-chan os.Signal { return g.childExits }

// Close kills what is left of the commands and their descendants, and stops the watchdog.
func (g *Guard) Close() {
	g.kill()
	g.stopAdopting()
	g.watchdog.stop()
}

// kill sends SIGKILL to every process that the guard can find.
func (g *Guard) kill() {
	g.Prune()
	g.sweep() // before the groups die, while parents still lead to their children
	g.Prune()
	g.Signal(syscall.SIGKILL)
}
