package torch

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// TrimPrefixes returns the weights under the names that the bare model gives them. It removes "module." and
// "_orig_mod.", which DataParallel and torch.compile add, from any level of a name. It then removes a leading
// "model." for as long as every name has one, as in Lightning's files.
// If two names would become one, all stay as they are. The map that it returns is a new one.
func TrimPrefixes(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	unwrapped := make(map[string]string, len(weights))
	common := math.MaxInt // the length of the "model." prefixes that every name has
	for name := range weights {
		unwrapped[name] = withoutWrappers(name)
		common = min(common, modelPrefixLen(unwrapped[name]))
	}

	trimmed := make(map[string]tensor.Tensor, len(weights))
	for name, t := range weights {
		newName := unwrapped[name][common:]
		trimmed[newName] = t
	}
	if len(trimmed) < len(weights) { // two names collided
		return maps.Clone(weights)
	}
	return trimmed
}

// withoutWrappers removes the levels of a dotted name that DataParallel and torch.compile add.
func withoutWrappers(name string) string {
	levels := strings.SplitAfter(name, ".")
	levels = slices.DeleteFunc(levels, func(level string) bool {
		return level == "module." || level == "_orig_mod."
	})
	return strings.Join(levels, "")
}

// modelPrefixLen returns how many bytes at the start of name are repetitions of "model.".
func modelPrefixLen(name string) int {
	const prefix = "model."
	n := 0
	for strings.HasPrefix(name[n:], prefix) {
		n += len(prefix)
	}
	return n
}
