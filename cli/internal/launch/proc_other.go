//go:build !linux

package launch

import "os"

func executable() (string, error) { return os.Executable() }

// These do nothing here, so a process that left its rank's group is out of reach.

func (*guard) adopt()  {}
func (*guard) disown() {}
func (*guard) reap()   {}
func (*guard) sweep()  {}

func anyAlive(groups []int) bool { return len(groups) > 0 }
