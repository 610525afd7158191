//go:build !linux

package memory

import "errors"

const canMap = false

func mmap(int) ([]byte, func(), error) { return nil, nil, errors.ErrUnsupported }

// AdviseHugePages does nothing: only Linux is asked for huge pages.
func AdviseHugePages([]float32) {}

// Release does nothing: only Linux is given pages back.
func Release([]byte) {}

func available() (int, bool) { return 0, false }

func containerLimit() int { return 0 }
