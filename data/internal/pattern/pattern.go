// Package pattern expands the lists and brace patterns by which a user names many files.
package pattern

import (
	"os"
	"slices"
	"strings"
)

// maxNames bounds the names that one list gives.
const maxNames = 1 << 20

// Expand splits a list and expands its patterns, except where a file has that very name.
func Expand(spec string) ([]string, error) {
	if exists(spec) {
		return []string{spec}, nil
	}
	var names []string
	for _, part := range splitList(spec) {
		if exists(part) {
			names = append(names, part)
		} else {
			expanded, err := expandBraces(part)
			if err != nil {
				return nil, err
			}
			names = append(names, expanded...)
		}
		if len(names) > maxNames {
			return nil, errTooMany
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}

// splitList splits at "::", except within the brackets of an IPv6 address.
func splitList(spec string) (parts []string) {
	for part := range strings.SplitSeq(spec, "::") {
		if last := len(parts) - 1; last >= 0 && endsInIPv6(parts[last]) {
			parts[last] += "::" + part
		} else {
			parts = append(parts, part)
		}
	}
	return parts
}

// endsInIPv6 reports whether s is the start of a URL with a bracket that is not yet closed.
func endsInIPv6(s string) bool {
	return strings.Contains(s, "://") && strings.LastIndex(s, "[") > strings.LastIndex(s, "]")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
