package launch

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// executable returns a path that works even if this program's file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

// processes yields one file of each process that has it.
func processes(file string) iter.Seq2[int, []byte] {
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

// killMarked kills the processes that inherited marker, which finds those that left their rank's
// group. It looks again until there are none, since one may have forked meanwhile.
func killMarked(marker string) {
	entry := []byte(marker + "\x00")
	for range 100 {
		found := false
		for pid, environ := range processes("environ") {
			if bytes.Contains(environ, entry) && syscall.Kill(pid, syscall.SIGKILL) == nil {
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
	for _, stat := range processes("stat") {
		var state string
		var parent, group int
		_, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group)
		if err == nil && state != "Z" && slices.Contains(groups, group) {
			return true
		}
	}
	return false
}
