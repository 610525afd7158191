package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]es?|copying|notice|patents)([.-]|$)`)

// licences returns the licence of all that the command links or embeds. A module with none is an error.
func (p platform) licences() ([]byte, error) {
	root, err := p.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	const format = "{{if and .Module (not .Module.Main)}}{{.Module.Path}} {{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}"
	packages, err := p.goCommand("list", "-deps", "-f", format, "./cmd/gaggle")
	if err != nil {
		return nil, err
	}
	folders := map[string][]string{"Go": {root}, "Fashion-MNIST": {"cli/internal/source/sample"}}
	for line := range strings.SplitSeq(packages, "\n") {
		// A package may carry a licence of its own, below its module's.
		if fields := strings.Split(line, "\t"); len(fields) == 3 {
			for dir := fields[2]; strings.HasPrefix(dir, fields[1]); dir = filepath.Dir(dir) {
				folders[fields[0]] = append(folders[fields[0]], dir)
			}
		}
	}
	var all []byte
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		texts, err := readLicences(slices.Compact(slices.Sorted(slices.Values(folders[name]))))
		if err != nil {
			return nil, err
		}
		if len(texts) == 0 {
			return nil, fmt.Errorf("%s has no licence file", name)
		}
		all = fmt.Appendf(all, "==== %s ====\n\n%s", name, texts)
	}
	return all, nil
}

func readLicences(folders []string) (texts []byte, err error) {
	for _, dir := range folders {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if !licenceName.MatchString(e.Name()) || filepath.Ext(e.Name()) == ".go" {
				continue
			}
			paths := []string{filepath.Join(dir, e.Name())}
			if e.IsDir() {
				paths, _ = filepath.Glob(filepath.Join(paths[0], "*.txt"))
			}
			for _, path := range paths {
				text, err := os.ReadFile(path)
				if err != nil {
					return nil, err
				}
				texts = append(append(texts, text...), '\n')
			}
		}
	}
	return texts, nil
}
