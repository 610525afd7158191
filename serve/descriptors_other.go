//go:build !unix

package serve

import "math"

func maxDescriptors() int { return math.MaxInt32 }
