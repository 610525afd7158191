//go:build !unix

package kernel

import (
	"slices"

	"pgregory.net/rapid"
)

func guarded[T any](_ *rapid.T, x []T) []T { return slices.Clone(x) }
