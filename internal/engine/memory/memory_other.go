//go:build !linux

package memory

import "errors"

const canMap = false

func mapped(int) ([]byte, func(), error) { return nil, nil, errors.ErrUnsupported }

// Enlarge does nothing: only Linux is asked for huge pages.
func Enlarge([]float32) {}

func available() (int, bool) { return 0, false }
