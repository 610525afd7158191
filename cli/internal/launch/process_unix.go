//go:build unix

package launch

import (
	"os"
	"syscall"
)

var forwarded = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// stops reports whether s asks a job to end.
func stops(s os.Signal) bool { return s != syscall.SIGUSR1 && s != syscall.SIGUSR2 }

// ownGroup lets a signal reach a process's children, and keeps the terminal from sending it a second time.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(group int, s os.Signal) {
	_ = syscall.Kill(-group, s.(syscall.Signal)) // it may have just emptied
}

func groupExists(group int) bool { return syscall.Kill(-group, 0) == nil }
