package proc

import (
	"bytes"
	"iter"
	"os"
	"strconv"
	"time"
)

// Processes yields one file of each process that has it in /proc, which is to say none but on Linux.
func Processes(file string) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		entries, _ := os.ReadDir("/proc")
		for _, e := range entries {
			pid, err := strconv.Atoi(e.Name())
			if err != nil {
				continue
			}
			if b, err := os.ReadFile("/proc/" + e.Name() + "/" + file); err == nil && !yield(pid, b) {
				return
			}
		}
	}
}

// Marked returns the processes that inherited a variable, given as NAME=VALUE.
func Marked(variable string) (pids []int) {
	entry := []byte(variable + "\x00")
	for pid, environ := range Processes("environ") {
		if bytes.Contains(environ, entry) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// KillMarked kills the [Marked] processes, and counts them.
// It looks again until there are none, since one may have forked meanwhile.
func KillMarked(variable string) int {
	killed := map[int]bool{}
	for range 100 {
		found := false
		for _, pid := range Marked(variable) {
			if kill(pid) {
				found, killed[pid] = true, true
			}
		}
		if !found {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return len(killed)
}

func kill(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = p.Release() }()
	return p.Kill() == nil
}
