package main

import (
	"os"
	"syscall"
)

func peakBytes(s *os.ProcessState) float64 {
	return 1024 * float64(s.SysUsage().(*syscall.Rusage).Maxrss)
}
