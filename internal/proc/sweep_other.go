//go:build !linux

package proc

import "os"

// Without Linux's /proc, a process that has left its process group is out of reach.

func executable() (string, error) { return os.Executable() }

func anyAlive(groups []int) bool { return len(groups) > 0 }

func (*Guard) sweep() int { return 0 }

// AdoptOrphans does nothing on this system.
func (*Guard) AdoptOrphans() {}

// ReapOrphans does nothing on this system.
func (*Guard) ReapOrphans() {}

func (*Guard) stopAdopting() {}
