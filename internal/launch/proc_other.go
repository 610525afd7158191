//go:build !linux

package launch

import "os"

func executable() (string, error) { return os.Executable() }

// killMarked does nothing here, so a process that left its rank's group is out of reach.
func killMarked(string) {}

func anyAlive(groups []int) bool { return len(groups) > 0 }
