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

// licenceName matches the name of a file that holds a licence or a notice, or of a folder of such files.
var licenceName = regexp.MustCompile(`(?i)^(licen[cs]es?|copying|notice|patents)([.-]|$)`)

// licences returns the licences of all that the command links or embeds. A module with none is an error.
func (p platform) licences() ([]byte, error) {
	folders, err := p.licenceFolders()
	if err != nil {
		return nil, err
	}

	var all []byte
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		dirs := folders[name]
		slices.Sort(dirs)
		texts, err := readLicences(slices.Compact(dirs))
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

// licenceFolders returns the folders in which to look for licences, by the name of the work that they cover.
// A folder may be listed more than once.
func (p platform) licenceFolders() (map[string][]string, error) {
	root, err := p.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	folders := map[string][]string{"Go": {root}, "Fashion-MNIST": {"data/source/sample"}}

	// This prints a line for each package of another module.
	const format = "{{if and .Module (not .Module.Main)}}" +
		"{{.Module.Path}} {{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}" +
		"{{end}}"
	packages, err := p.goCommand("list", "-deps", "-f", format, "./cmd/gaggle")
	if err != nil {
		return nil, err
	}
	for line := range strings.SplitSeq(packages, "\n") {
		fields := strings.Split(line, "\t")
		if len(fields) != 3 {
			continue
		}
		// A package may have a licence of its own, so take every folder from it up to its module's root.
		module, moduleDir, packageDir := fields[0], fields[1], fields[2]
		for dir := packageDir; strings.HasPrefix(dir, moduleDir); dir = filepath.Dir(dir) {
			folders[module] = append(folders[module], dir)
		}
	}
	return folders, nil
}

// readLicences returns the texts of the licence files in some folders, each followed by a newline.
func readLicences(dirs []string) ([]byte, error) {
	var texts []byte
	for _, dir := range dirs {
		paths, err := licenceFiles(dir)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			texts = append(texts, text...)
			texts = append(texts, '\n')
		}
	}
	return texts, nil
}

// licenceFiles returns the paths of the licence files in dir, and of the .txt files in any folder such as LICENSES.
func licenceFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		if !licenceName.MatchString(e.Name()) || filepath.Ext(e.Name()) == ".go" {
			continue
		}
		path := filepath.Join(dir, e.Name())
		if e.IsDir() {
			inside, _ := filepath.Glob(filepath.Join(path, "*.txt"))
			paths = append(paths, inside...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths, nil
}
