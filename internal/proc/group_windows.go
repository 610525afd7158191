package proc

import (
	"os"
	"syscall"
)

// On Windows a group is one process. The console tells it of an interrupt, and any other signal kills it.

func ownGroup() *syscall.SysProcAttr { return nil }

func signalGroup(pid int, s os.Signal) {
	if s == os.Interrupt {
		return
	}
	p, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	_ = p.Kill() // it may have just exited
	_ = p.Release()
}

func groupExists(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	_ = p.Release()
	return true
}
