package main

import (
	"os"
	"syscall"
)

// peakBytes returns the peak resident memory of a process that has exited, or of its largest descendant.
func peakBytes(s *os.ProcessState) float64 {
	kibibytes := s.SysUsage().(*syscall.Rusage).Maxrss
	return 1024 * float64(kibibytes)
}
