//go:build unix

package proc

import (
	"os"
	"syscall"
)

// ownGroup starts a process in a new process group. A signal to that group reaches the process's children too,
// and a signal from the terminal does not reach it at all.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(group int, s os.Signal) {
	_ = syscall.Kill(-group, s.(syscall.Signal)) // it may have just emptied
}

func groupExists(group int) bool { return syscall.Kill(-group, 0) == nil }
