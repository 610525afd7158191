package torch

import (
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// TrimPrefixes returns the weights under the names that the bare model gives them. It removes "module." and
// "_orig_mod.", which DataParallel and torch.compile add, from any level of a name. It then removes a leading
// "model." for as long as every name has one, as in Lightning's files.
// If two names would become one, all stay as they are. The map that it returns is a new one.
func TrimPrefixes(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	bare, common := make(map[string]string, len(weights)), -1
	for name := range weights {
		bare[name] = withoutWrappers(name)
		if n := modelPrefixLen(bare[name]); common < 0 || n < common {
			common = n
		}
	}
	trimmed := make(map[string]tensor.Tensor, len(weights))
	for name, t := range weights {
		trimmed[bare[name][common:]] = t
	}
	if len(trimmed) < len(weights) {
		return maps.Clone(weights)
	}
	return trimmed
}

func withoutWrappers(name string) string {
	isWrapper := func(level string) bool { return level == "module." || level == "_orig_mod." }
	return strings.Join(slices.DeleteFunc(strings.SplitAfter(name, "."), isWrapper), "")
}

func modelPrefixLen(name string) (n int) {
	for strings.HasPrefix(name[n:], "model.") {
		n += len("model.")
	}
	return n
}
