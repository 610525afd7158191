package proc

import (
	"os"
	"syscall"
)

// On Windows only the command itself can be ended, and only while this process lives.

func ownGroup() *syscall.SysProcAttr { return nil }

func signalGroup(leader *os.Process, _ syscall.Signal) { _ = leader.Kill() }

type watchdog struct{}

func startWatchdog(string) (watchdog, error) { return watchdog{}, nil }

func (watchdog) watch(int) {}

func (watchdog) dismiss() {}
