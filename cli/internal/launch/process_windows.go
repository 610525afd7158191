package launch

import (
	"os"
	"syscall"
)

// Windows has no signals to pass on. A group is one process, and the console tells it of an interrupt.

var forwarded = []os.Signal{os.Interrupt}

func stops(os.Signal) bool { return true }

func ownGroup() *syscall.SysProcAttr { return nil }

func signalGroup(pid int, s os.Signal) {
	if p, err := os.FindProcess(pid); err == nil {
		if s != os.Interrupt {
			_ = p.Kill() // it may have just exited
		}
		_ = p.Release()
	}
}

func groupExists(pid int) bool {
	p, err := os.FindProcess(pid)
	return err == nil && p.Release() == nil
}
