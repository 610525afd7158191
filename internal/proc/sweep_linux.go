package proc

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// executable returns a path to this program that works even if its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

// procFiles yields the pid of each process, with the content of its file of that name in /proc.
// It leaves out those that cannot be read.
func procFiles(name string) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		entries, _ := os.ReadDir("/proc") // without it, only process groups are ended
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			content, err := os.ReadFile("/proc/" + entry.Name() + "/" + name)
			if err == nil && !yield(pid, content) {
				return
			}
		}
	}
}

// A process is what /proc/PID/stat says of one.
type process struct {
	pid, parent, group int
	zombie             bool
}

// processes lists the processes of this host.
func processes() []process {
	var all []process
	for pid, stat := range procFiles("stat") {
		// The fields follow the program's name, which is in parentheses and may hold any character.
		fields := stat[bytes.LastIndexByte(stat, ')')+1:]
		p := process{pid: pid}
		var state string
		if _, err := fmt.Sscan(string(fields), &state, &p.parent, &p.group); err != nil {
			continue
		}
		p.zombie = state == "Z"
		all = append(all, p)
	}
	return all
}

// anyAlive reports whether any of the process groups has a member.
// Zombies do not count, since they stay for ever in a container whose first process reaps none.
func anyAlive(groups []int) bool {
	if len(groups) == 0 {
		return false
	}
	return slices.ContainsFunc(processes(), func(p process) bool {
		return !p.zombie && slices.Contains(groups, p.group)
	})
}

// sweep kills the guard's processes, and counts them.
// It looks again until there are none, since one may have forked meanwhile.
func (g *Guard) sweep() int {
	killed := map[int]bool{}
	for range 100 {
		found := false
		for _, p := range g.members() {
			err := syscall.Kill(p.pid, syscall.SIGKILL)
			if err == nil && !p.zombie {
				found = true
				killed[p.pid] = true
			}
		}
		if !found {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return len(killed)
}

// members lists the processes that are in the guard's groups, have its marker or were adopted, and their descendants.
func (g *Guard) members() []process {
	entry := []byte(marker(g.tag) + "\x00")
	marked := map[int]bool{}
	for pid, environ := range procFiles("environ") {
		if bytes.Contains(environ, entry) {
			marked[pid] = true
		}
	}
	if len(marked) == 0 && len(g.groups) == 0 && g.childExits == nil {
		return nil // as after most trials, which so avoid a second pass over /proc
	}

	var members []process
	children := map[int][]process{}
	for _, p := range processes() {
		if marked[p.pid] || slices.Contains(g.groups, p.group) || g.adopted(p) {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].pid]...)
	}
	return members
}

// AdoptOrphans makes this process the parent of its descendants' orphans until Close, so that no daemon can hide.
// The caller must then call [Guard.ReapOrphans] whenever [Guard.ChildExits] receives.
//
// An orphan looks like any other child. So meanwhile the program must have no other guard, and start no other process
// in a group of its own. That suits the launcher, which runs one job, but not the tuner, which runs many trials.
func (g *Guard) AdoptOrphans() {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return // the other ways of finding them remain
	}
	g.childExits = make(chan os.Signal, 1)
	signal.Notify(g.childExits, syscall.SIGCHLD)
	for _, p := range processes() {
		if p.parent == os.Getpid() {
			g.spared = append(g.spared, p.pid)
		}
	}
}

// stopAdopting undoes AdoptOrphans, if that was called.
func (g *Guard) stopAdopting() {
	if g.childExits == nil {
		return
	}
	signal.Stop(g.childExits)
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) // it worked when it was set
	g.ReapOrphans()
}

// adopted reports whether p is an orphan of one of the commands. None of those is in this process's own group.
func (g *Guard) adopted(p process) bool {
	if g.childExits == nil || p.parent != os.Getpid() || p.group == syscall.Getpgrp() {
		return false
	}
	isCommand := slices.Contains(g.groups, p.pid)
	return !isCommand && !slices.Contains(g.spared, p.pid)
}

// ReapOrphans collects the adopted processes that have exited. It leaves the commands to those who wait for them.
func (g *Guard) ReapOrphans() {
	for _, p := range processes() {
		if p.zombie && g.adopted(p) {
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
		}
	}
}
