package launch

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gaggle-ml/gaggle/internal/proc"
)

// executable returns a path that works even if this program's file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

// A process is what the system says of one.
type process struct {
	zombie        bool
	parent, group int
}

func processTable() map[int]process {
	table := map[int]process{}
	for pid, stat := range proc.Processes("stat") {
		var state string
		var p process
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent, &p.group); err == nil {
			p.zombie = state == "Z"
			table[pid] = p
		}
	}
	return table
}

// adopt makes this process the parent of the job's orphans until disown, so that none can hide.
func (g *guard) adopt() {
	if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil {
		return
	}
	g.childExits = make(chan os.Signal, 1)
	signal.Notify(g.childExits, syscall.SIGCHLD)
	for pid, p := range processTable() {
		if p.parent == os.Getpid() {
			g.spared = append(g.spared, pid)
		}
	}
}

func (g *guard) disown() {
	if g.childExits != nil {
		signal.Stop(g.childExits)
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
		g.reap()
	}
}

// adopted reports whether p is an orphan of the job, which has none in this process's group.
func (g *guard) adopted(pid int, p process) bool {
	return g.childExits != nil && p.parent == os.Getpid() && p.group != syscall.Getpgrp() &&
		!slices.Contains(g.spared, pid) && !slices.Contains(g.groups, pid)
}

// reap collects the orphans that have exited. It leaves the ranks to those who wait for them.
func (g *guard) reap() {
	for pid, p := range processTable() {
		if p.zombie && g.adopted(pid, p) {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
		}
	}
}

// sweep kills the processes that are in the job's groups, have its marker or were adopted, and their
// descendants. It looks again until there are none, since one may have forked meanwhile.
func (g *guard) sweep() {
	for range 100 {
		marked := proc.Marked(marker(g.job))
		table, children := processTable(), map[int][]int{}
		var queue []int
		for pid, p := range table {
			if slices.Contains(marked, pid) || slices.Contains(g.groups, p.group) || g.adopted(pid, p) {
				queue = append(queue, pid)
			} else {
				children[p.parent] = append(children[p.parent], pid)
			}
		}
		found := false
		for i := 0; i < len(queue); i++ {
			pid := queue[i]
			queue = append(queue, children[pid]...)
			if syscall.Kill(pid, syscall.SIGKILL) == nil && !table[pid].zombie {
				found = true
			}
		}
		if !found {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// anyAlive does not count zombies, which stay for ever in a container whose first process reaps none.
func anyAlive(groups []int) bool {
	if len(groups) == 0 {
		return false
	}
	for _, p := range processTable() {
		if !p.zombie && slices.Contains(groups, p.group) {
			return true
		}
	}
	return false
}
