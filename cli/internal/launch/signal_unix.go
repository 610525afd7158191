//go:build unix

package launch

import (
	"os"
	"syscall"
)

// forwarded are the signals that the launcher passes on to the ranks.
var forwarded = []os.Signal{
	syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
}

// stops reports whether s asks a job to end.
func stops(s os.Signal) bool { return s != syscall.SIGUSR1 && s != syscall.SIGUSR2 }
