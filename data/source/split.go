package source

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/gaggle-ml/gaggle/internal/classes"
)

// AllSplits, as [Config.Split], reads data whole, as if no folder or file were named after a split.
const AllSplits = "all"

// A role is what a split is for.
type role int

const (
	noRole role = iota
	forTraining
	forValidation
	forTesting
)

var roles = map[string]role{
	"train": forTraining, "training": forTraining,
	"val": forValidation, "valid": forValidation, "validation": forValidation,
	"test": forTesting, "testing": forTesting,
}

func roleOf(name string) role { return roles[strings.ToLower(name)] }

var letters = regexp.MustCompile(`\pL+`)

// roleWithin returns the role of the last word of a name that has one, and the name with a star for that word.
func roleWithin(name string) (r role, pattern string) {
	for _, word := range slices.Backward(letters.FindAllStringIndex(name, -1)) {
		if r := roleOf(name[word[0]:word[1]]); r != noRole {
			return r, strings.ToLower(name[:word[0]] + "*" + name[word[1]:])
		}
	}
	return noRole, ""
}

// roleAmong is roleOf, but also knows names such as seg_train and seg_test, which differ only in their roles.
// Without such a partner, bullet_train or test_tube has none.
func roleAmong(names []string, name string) role {
	r, pattern := roleWithin(name)
	if r == noRole {
		return noRole
	}
	isPartner := func(other string) bool {
		otherRole, otherPattern := roleWithin(other)
		return otherPattern == pattern && otherRole != r
	}
	if roleOf(name) == noRole && !slices.ContainsFunc(names, isPartner) {
		return noRole
	}
	return r
}

// Split returns the name of the split that was opened, or "" if the data has none.
func (d *Dataset) Split() string { return d.split }

// Splits returns the names of all the data's splits, each of which [Config.Split] opens.
func (d *Dataset) Splits() []string { return slices.Clone(d.splits) }

// pickSplit returns the one of the data's splits that the Config asks for, and notes it for [Dataset.Split].
// The names may repeat. If there is none to pick, it returns "".
func (d *Dataset) pickSplit(names []string) (string, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 || !d.splitting() {
		return "", nil
	}
	d.splits = names
	asked := d.config.Split
	switch {
	case asked != "":
		d.split = findSplit(names, asked)
	case d.config.Test:
		d.split = cmp.Or(findSplit(names, "validation"), findSplit(names, "test"), findSplit(names, "train"))
	default:
		d.split = findSplit(names, "train")
	}

	switch {
	case d.split != "":
	case asked != "":
		return "", fmt.Errorf("%s has no split %q, only %s", d, asked, classes.List(names))
	case len(names) == 1:
		d.split = names[0]
	default:
		return "", fmt.Errorf("%s has no training split: choose one of %s with --split", d, classes.List(names))
	}
	return d.split, nil
}

// findSplit returns the name that is the wanted one, or else is so in another letter case, or else has its role.
func findSplit(names []string, want string) string {
	if slices.Contains(names, want) {
		return want
	}
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) })
	if i < 0 && roleOf(want) != noRole {
		i = slices.IndexFunc(names, func(name string) bool { return roleOf(name) == roleOf(want) })
	}
	if i < 0 && roleOf(want) != noRole {
		i = slices.IndexFunc(names, func(name string) bool { return roleAmong(names, name) == roleOf(want) })
	}
	if i < 0 {
		return ""
	}
	return names[i]
}

// splitting reports whether a split is still to be picked.
func (d *Dataset) splitting() bool { return d.split == "" && d.config.Split != AllSplits }

// checkSplit refuses a [Config.Split] for data in which no splits were found.
func (d *Dataset) checkSplit() error {
	if d.config.Split != "" && d.splitting() {
		return fmt.Errorf("%s has no splits, so it has none named %q", d, d.config.Split)
	}
	return nil
}

// isSplit reports whether a name is a usual one for a split, or the one that was asked for.
func (d *Dataset) isSplit(name string) bool {
	return roleOf(name) != noRole || strings.EqualFold(name, d.config.Split)
}

// pickFiles returns those of some files that hold the split to read, or all if none names a split.
// Their paths start at the dataset's top. Files that name no split are for training, unless others are.
func (d *Dataset) pickFiles(paths []string) ([]string, error) {
	splits := make([]string, len(paths))
	for i, p := range paths {
		splits[i] = d.splitOfFile(p)
	}
	named := slices.DeleteFunc(slices.Clone(splits), func(split string) bool { return split == "" })
	if len(named) == 0 || !d.splitting() {
		return paths, nil
	}
	if findSplit(named, "train") == "" {
		for i := range splits {
			splits[i] = cmp.Or(splits[i], "train")
		}
		named = splits
	}
	split, err := d.pickSplit(named)
	if err != nil {
		return nil, err
	}
	if n := len(paths) - len(named); n > 0 {
		d.remarks = append(d.remarks, "left out "+count(n, "file whose name has", "files whose names have")+" no split")
	}
	var chosen []string
	for i, p := range paths {
		if splits[i] == split {
			chosen = append(chosen, p)
		}
	}
	return chosen, nil
}

// pickShards is pickFiles, for whole paths or URLs.
func (d *Dataset) pickShards(addresses []string) ([]string, error) {
	top := addresses[0]
	for _, address := range addresses {
		for !strings.HasPrefix(address, top) {
			top = top[:len(top)-1]
		}
	}
	top = top[:strings.LastIndexAny(top, `/\`)+1]

	paths := make([]string, len(addresses))
	for i, address := range addresses {
		paths[i] = address[len(top):]
	}
	paths, err := d.pickFiles(paths)
	for i := range paths {
		paths[i] = top + paths[i]
	}
	return paths, err
}

// splitOfFile returns the split that a file's path names, in lower case, or "". That is a folder's whole name, or its
// value in a partitioned dataset's "split=train", or else the last such word of the file's name.
func (d *Dataset) splitOfFile(file string) string {
	dir, name := path.Split(strings.ToLower(filepath.ToSlash(file)))
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	words = append(words, strings.FieldsFunc(name, unicode.IsPunct)...) // a split that is asked for may be "fold1"
	slices.Reverse(words)
	words = append(strings.Split(strings.ReplaceAll(dir, "split=", ""), "/"), words...)
	i := slices.IndexFunc(words, func(word string) bool { return word != "" && d.isSplit(word) })
	if i < 0 {
		return ""
	}
	return words[i]
}

// isList reports whether spec is a pattern or a list, and not the name of one file or folder.
func isList(spec string) bool {
	_, err := os.Stat(spec)
	return err != nil && (strings.Contains(spec, "{") || strings.Contains(spec, "::"))
}
