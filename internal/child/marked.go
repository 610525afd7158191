package child

import (
	"bytes"
	"os"
	"strconv"
	"time"
)

// KillMarked kills the processes that inherited a variable, given as NAME=VALUE, and counts them.
// It looks again until there are none, since one may have forked meanwhile.
func KillMarked(variable string) int {
	entry, killed := []byte(variable+"\x00"), map[int]bool{}
	for range 100 {
		found := false
		entries, _ := os.ReadDir("/proc")
		for _, e := range entries {
			pid, err := strconv.Atoi(e.Name())
			if err != nil {
				continue
			}
			if environ, _ := os.ReadFile("/proc/" + e.Name() + "/environ"); bytes.Contains(environ, entry) && kill(pid) {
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
